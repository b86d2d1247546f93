// The commands that grade, flag or split the displayed answer group.

import { sendActions } from "./api.js";
import { reloadGroup, showGroup, showNextPending, showStudent } from "./navigation.js";
import { buildComment, computePoints, formatPoints, hasScoredItem, parsePoints } from "./rubric.js";
import {
  applyAction,
  createId,
  discardDraft,
  findGroup,
  getDecision,
  getDraft,
  getMarker,
  getVersions,
  isPending,
  outbox,
  splitGroups,
  state,
  undoStack,
  updateDraft,
} from "./state.js";
import { getElement } from "./view.js";

const MAX_UNDO_DEPTH = 200;

/** Queue an action with `fields`, and apply its optimistic update `fields.after`. */
function dispatchAction(fields) {
  const action = { id: createId(), marker: getMarker(), ...fields };
  outbox.set(action.id, action);
  applyAction(action);
  sendActions();
}

const getActionTarget = () => ({ exercise: state.question.name, seen: getVersions(state.group) });

const getNavigationOptions = () => ({
  // Grading code that is not pending implies that the marker is reviewing the wrong answers.
  includeWrong: !state.question.written && !isPending(state.group),
  includeAll: state.group.state === "marked",
});
export const skipGroup = () => showNextPending({ ...getNavigationOptions(), isSkip: true });

function saveDecision(decision) {
  const { question, group } = state;
  const id = createId();
  const points = computePoints(question, decision);
  const comment = buildComment(question, decision);
  const seen = Object.fromEntries(group.members.map((member) => [member.id, [member.seen[0], id]]));
  const mark = { ...group.mark, points, comment, decision, marker: getMarker() };
  const after = { state: points === null ? group.stateUnmarked : "marked", mark, seen };
  const before = { state: group.state, mark: group.mark, seen: getVersions(group) };
  undoStack.set(id, { kind: "undo", undoes: id, exercise: question.name, seen, after: before });
  if (undoStack.size > MAX_UNDO_DEPTH) undoStack.delete(undoStack.keys().next().value);
  discardDraft();
  dispatchAction({ ...getActionTarget(), id, kind: "mark", decision, points, after });
  const members = group.members.map((member) => ({ ...member, seen: seen[member.id] }));
  state.group = { ...group, state: after.state, mark, members };
}

function saveAndAdvance(decision) {
  const options = getNavigationOptions();
  saveDecision(decision);
  return showNextPending(options);
}

/** Save `points` with the scored items that satisfy `isSelected`. Comment items are unchanged. */
function assignPoints(points, isSelected) {
  const { lines: oldItemIds, note } = getDecision();
  const isIncluded = (item) => (item.points ? isSelected(item) : oldItemIds.includes(item.id));
  const itemIds = state.question.rubric.filter(isIncluded).map((item) => item.id);
  return saveAndAdvance({ lines: itemIds, points, note });
}

export const assignMaxPoints = () =>
  assignPoints(state.question.maxPoints, (item) => item.expected);
export const assignZeroPoints = () => assignPoints(0, () => false);

export function toggleItem(itemNumber) {
  const item = state.question.rubric[itemNumber - 1];
  if (!item) return rejectInput(`The rubric has no line ${itemNumber}.`);
  const { lines: oldItemIds, points } = getDecision();
  const isSelected = (other) => oldItemIds.includes(other.id) !== (other === item);
  const itemIds = state.question.rubric.filter(isSelected).map((other) => other.id);
  updateDraft({ lines: itemIds, points: item.points ? null : points });
  if (item.points) getElement("points").value = "";
}

function rejectInput(message) {
  state.inputError = message;
  return false;
}

function validatePoints(points) {
  const { maxPoints } = state.question;
  const isInRange = points >= 0 && points <= maxPoints;
  return isInRange || rejectInput(`Give a number from 0 to ${formatPoints(maxPoints)}.`);
}

/** Move the value of the points field into the draft. Return false if it is invalid. */
export function applyPointsInput() {
  const text = getElement("points").value;
  if (!text.trim()) return true;
  if (!validatePoints(parsePoints(text))) return false;
  updateDraft({ points: parsePoints(text) });
  getElement("points").value = "";
  return true;
}

export function commitDraft() {
  if (!applyPointsInput()) return getElement("points").select();
  document.activeElement.blur();
  if (!getDraft()) return skipGroup();
  const decision = getDecision();
  const { question, group } = state;
  const hasFallback = group.autoPoints !== null && group.state !== "review";
  if (decision.points === null && !hasScoredItem(question, decision) && !hasFallback) {
    return rejectInput("It has no points yet. Tick a line, or press f, 0 or p.");
  }
  return saveAndAdvance(decision);
}

/** Settle a held result, or confirm the previous grade of an answer in review. */
export function acceptGrade() {
  const { question, group } = state;
  if (group.state === "held") {
    dispatchAction({ ...getActionTarget(), kind: "settle", after: { state: "final" } });
    return showNextPending(getNavigationOptions());
  }
  if (group.state !== "review") return rejectInput("This answer is neither held nor under review.");
  const { points, decision } = group.mark;
  if (!validatePoints(points)) return;
  const hasSamePoints = computePoints(question, decision) === points;
  return saveAndAdvance(hasSamePoints ? decision : { ...decision, points });
}

export function clearGrade() {
  if (getDraft()) return discardDraft();
  const { points, comment } = state.group.mark;
  if (points !== null || comment) saveDecision({ lines: [], points: null, note: "" });
}

export function toggleFlag() {
  const flagged = !state.group.flagged;
  dispatchAction({ ...getActionTarget(), kind: flagged ? "flag" : "unflag", after: { flagged } });
  state.group = { ...state.group, flagged };
}

export async function undoGrade() {
  if (state.group && getDraft()) return discardDraft();
  const [id, undoAction] = [...undoStack].at(-1) ?? [];
  if (!undoAction) return rejectInput("There is no mark of yours to undo.");
  undoStack.delete(id);
  dispatchAction(undoAction);
  await showStudent(undoAction.exercise, Object.keys(undoAction.seen)[0]);
}

export function splitGroup() {
  const { question, group } = state;
  for (const member of group.members) state.ungroupedKeys.add(`${question.name}/${member.id}`);
  splitGroups(question);
  showGroup(question, findGroup(question, group.members[0].id) ?? group, { addToHistory: false });
}

export function resetGroup() {
  discardDraft();
  return reloadGroup();
}
