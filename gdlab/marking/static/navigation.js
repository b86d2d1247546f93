// Selects the question and the answer group to display.

import { loadQuestion, prefetchQuestions } from "./api.js";
import {
  countAnswers,
  findGroup,
  getCounts,
  getGroupIndex,
  isAssigned,
  isAssignedAndPending,
  state,
} from "./state.js";
import { formatCount, getElement, renderPage } from "./view.js";

const PREFETCH_GROUP_COUNT = 3;
const backStack = []; // [question name, student id] of each group visited.
const lastStudentIds = new Map(); // The student displayed last, by question name.

const isAssignedAndWrong = (group) => group.state === "wrong" && isAssigned(group);

/** Select `group`, or the completion screen if it is null. The caller must render the page. */
export function showGroup(question, group, { addToHistory = true, isStalled = false } = {}) {
  if (addToHistory && state.group) backStack.push([state.question.name, state.group.members[0].id]);
  const isNewQuestion = question?.name !== state.question?.name;
  Object.assign(state, { question, group, isStalled, inputError: "", skipNotice: "" });
  getElement("points").value = "";
  getElement("answer").scrollTop = 0;
  if (isNewQuestion) {
    renderPage();
    document.querySelector('nav [aria-current="true"]')?.scrollIntoView({ block: "nearest" });
    // The statement may begin with an introduction, so scroll to its last heading.
    [...getElement("statement").querySelectorAll("h1, h2, h3, h4")].at(-1)?.scrollIntoView();
    getElement("reference").scrollTop = 0;
    prefetchQuestions();
  }
  if (!group) return;
  lastStudentIds.set(question.name, group.members[0].id);
  if (!question.written) {
    renderPage();
    document.querySelector("#answer .faulty")?.scrollIntoView({ block: "nearest", inline: "start" });
  }
  prefetchImages(question.groups.slice(getGroupIndex() + 1).filter(isAssignedAndPending));
}

function prefetchImages(groups) {
  for (const { members } of groups.slice(0, PREFETCH_GROUP_COUNT)) {
    // The browser also fetches the images of a detached element.
    if (members[0].html.includes("<img")) document.createElement("div").innerHTML = members[0].html;
  }
}

export async function showStudent(questionName, studentId, options) {
  const question = await loadQuestion(questionName);
  if (!question) return;
  const group = findGroup(question, studentId);
  if (group) return showGroup(question, group, options);
  await showNextPending();
}

/** Replace the displayed group with its latest version from the server. */
export const reloadGroup = () =>
  showStudent(state.question.name, state.group.members[0].id, { addToHistory: false });

/**
 * Show the next pending group: in the current question, then in later questions, with wraparound.
 *
 * `includeWrong` also selects wrong code, and `includeAll` any later group of this question.
 * With `isSkip`, earlier pending groups of this question are not revisited.
 */
export async function showNextPending({ includeWrong, includeAll, isSkip } = {}) {
  const groups = state.group ? state.question.groups : [];
  const laterGroups = state.group ? groups.slice(getGroupIndex() + 1) : [];
  const isCandidate = (group) =>
    isAssignedAndPending(group) || (includeWrong && isAssignedAndWrong(group));
  const nextGroup = laterGroups.find(includeAll ? isAssigned : isCandidate);
  if (nextGroup) return showGroup(state.question, nextGroup);
  const skippedGroups = groups.filter(isAssignedAndPending);
  if (skippedGroups.length && !isSkip) {
    showGroup(state.question, skippedGroups[0]);
    state.skipNotice = "Back to an answer that was passed over. It is still to be marked.";
    return;
  }
  const oldEntry = state.overview.questions.find((entry) => entry.name === state.question?.name);
  await showNextQuestion(isCandidate, includeWrong);
  if (skippedGroups.length) {
    const countText = formatCount(countAnswers(skippedGroups), "answer");
    state.skipNotice = `Still to be marked in ${oldEntry.title}: ${countText}.`;
  }
}

async function showNextQuestion(isCandidate, includeWrong) {
  const entries = state.overview.questions;
  const currentIndex = entries.findIndex((entry) => entry.name === state.question?.name);
  const rotated = [...entries.slice(currentIndex + 1), ...entries.slice(0, currentIndex + 1)];
  const hasCandidates = (entry) =>
    getCounts(entry).pending || (includeWrong && getCounts(entry).wrong);
  // Questions of the current type, written or code, have priority.
  const isSameType = (entry) => entry.written === (state.question?.written ?? true);
  const sorted = [...rotated.filter(isSameType), ...rotated.filter((entry) => !isSameType(entry))];
  for (const entry of sorted.filter(hasCandidates)) {
    const question = await loadQuestion(entry.name);
    if (!question) return showGroup(state.question, null, { isStalled: true });
    const isLater = entries.indexOf(entry) > currentIndex;
    const group = question.groups.find(isLater ? isCandidate : isAssignedAndPending);
    if (group) return showGroup(question, group);
  }
  showGroup(state.question ?? (await loadQuestion(entries[0].name)), null);
}

export async function navigateBack() {
  if (backStack.length) await showStudent(...backStack.pop(), { addToHistory: false });
  else if (state.group) showAdjacentGroup(-1, { addToHistory: false });
}

export function showAdjacentGroup(offset, options) {
  const group = state.question.groups[getGroupIndex() + offset];
  if (group) showGroup(state.question, group, options);
}

export async function openQuestion(name) {
  const question = await loadQuestion(name);
  if (!question?.groups.length) return;
  const { groups } = question;
  const group =
    groups.find(isAssignedAndPending) ??
    findGroup(question, lastStudentIds.get(name)) ??
    groups.find(isAssignedAndWrong) ??
    groups[0];
  showGroup(question, group);
}

export async function showNextFlagged(name) {
  const question = await loadQuestion(name);
  if (!question) return;
  const startIndex = question === state.question && state.group ? getGroupIndex() + 1 : 0;
  const flaggedGroup = [...question.groups.slice(startIndex), ...question.groups].find(
    (group) => group.flagged,
  );
  if (flaggedGroup) showGroup(question, flaggedGroup);
}

export async function openAdjacentQuestion(offset) {
  const entries = state.overview.questions.filter((entry) => getCounts(entry).total);
  entries.sort((first, second) => second.written - first.written);
  const entry = entries[entries.findIndex(({ name }) => name === state.question.name) + offset];
  if (entry) await openQuestion(entry.name);
}
