// Client state. Actions are applied optimistically, and confirmed by the server later.
//
// Browser storage persists across upgrades, so its key names and JSON fields must not change.
// In that JSON, `mark` is a manual grade, `seen` is [answer version, grade version], and
// `action.after` is the optimistic update of a group.

/** A Map backed by `storage`, with one storage key per entry so that tabs do not conflict. */
class PersistentMap extends Map {
  constructor(storage, name) {
    super();
    this.storage = storage;
    this.prefix = `gdlab/${document.body.dataset.storageKey}/${name}/`;
    for (const key of Object.keys(storage).sort()) {
      if (key.startsWith(this.prefix)) {
        super.set(key.slice(this.prefix.length), JSON.parse(storage[key]));
      }
    }
  }

  set(key, value) {
    try {
      this.storage.setItem(this.prefix + key, JSON.stringify(value));
    } catch {
      // Quota exceeded. The entry stays in memory, and `beforeunload` warns of unsent actions.
    }
    return super.set(key, value);
  }

  delete(key) {
    this.storage.removeItem(this.prefix + key);
    return super.delete(key);
  }
}

export const outbox = new PersistentMap(localStorage, "outbox"); // Unacknowledged actions.
export const drafts = new PersistentMap(localStorage, "drafts"); // Uncommitted decisions.
export const notices = new PersistentMap(localStorage, "notices"); // Rejection messages.
export const undoStack = new PersistentMap(sessionStorage, "undoable");
export const settings = new PersistentMap(sessionStorage, "settings");

export const state = {
  overview: null,
  questions: new Map(), // The loaded questions, by name.
  question: null,
  group: null, // A snapshot of the displayed group, which server updates never replace.
  showNames: false,
  showRawText: false,
  inputError: "",
  skipNotice: "", // Set by navigation if skipped answers remain unmarked.
  serverError: "",
  isStalled: false, // True if the next question failed to load.
  ungroupedKeys: new Set(), // "exercise/student" of each answer that is marked individually.
};

const PENDING_STATES = new Set(["unmarked", "review", "held"]);
let idCounter = 0;

/** Return a unique id. Ids sort in creation order. */
export function createId() {
  const random = Math.random().toString(36).slice(2);
  return `${Date.now()}-${String(idCounter++).padStart(6, "0")}-${random}`;
}

export const getMarker = () => settings.get("marker") || document.body.dataset.marker;
export const isPending = (group) => PENDING_STATES.has(group.state);
export const countAnswers = (groups) =>
  groups.reduce((sum, group) => sum + group.members.length, 0);
export const getVersions = (group) =>
  Object.fromEntries(group.members.map(({ id, seen }) => [id, seen]));

const matchesVersions = (versions) => (member) =>
  member.id in versions && String(versions[member.id]) === String(member.seen);

/** Return whether `group` is in the partition of the class that this marker selected. */
export function isAssigned(group) {
  if (!settings.has("share")) return true;
  const [partitionNumber, partitionCount] = settings.get("share").split("/").map(Number);
  return group.members[0].rank % partitionCount === partitionNumber - 1;
}

export const isAssignedAndPending = (group) => isPending(group) && isAssigned(group);

export function findGroup(question, studentId) {
  return question.groups.find((group) => group.members.some((member) => member.id === studentId));
}

/** Return the index of the displayed group in its question, or -1 if it was removed. */
export const getGroupIndex = () =>
  state.question.groups.indexOf(findGroup(state.question, state.group.members[0].id));

/** Return whether the versions of the displayed answers differ from the latest server data. */
export function isStale() {
  const isUnchanged = matchesVersions(getVersions(state.group));
  const unchanged = state.question.groups.flatMap((group) => group.members.filter(isUnchanged));
  return unchanged.length < state.group.members.length;
}

/** Return the answer counts of the overview `entry`, including the effect of unsent actions. */
export function getCounts(entry) {
  const groups = state.questions.get(entry.name)?.groups;
  if (!groups) return entry;
  return {
    total: countAnswers(groups),
    pending: countAnswers(groups.filter(isPending)),
    wrong: countAnswers(groups.filter((group) => group.state === "wrong")),
    flagged: countAnswers(groups.filter((group) => group.flagged)),
  };
}

export function applyAction(action, question = state.questions.get(action.exercise)) {
  if (!question) return;
  const { seen: newVersions = {}, ...changes } = action.after;
  const isAffected = matchesVersions(action.seen);
  question.groups = question.groups.flatMap((group) => {
    if (!group.members.some(isAffected)) return group;
    const members = group.members
      .filter(isAffected)
      .map((member) => ({ ...member, seen: newVersions[member.id] ?? member.seen }));
    const unaffected = group.members.filter((member) => !isAffected(member));
    const updatedGroup = { ...group, ...changes, members };
    return unaffected.length ? [updatedGroup, { ...group, members: unaffected }] : updatedGroup;
  });
}

/** Evict all questions except the displayed one, so that they are fetched again. */
export function evictOtherQuestions() {
  for (const name of state.questions.keys()) {
    if (name !== state.question?.name) state.questions.delete(name);
  }
}

/** Split each group of `question` that has a member in `state.ungroupedKeys`. */
export function splitGroups(question) {
  question.groups = question.groups.flatMap((group) =>
    group.members.some((member) => state.ungroupedKeys.has(`${question.name}/${member.id}`))
      ? group.members.map((member) => ({ ...group, members: [member] }))
      : group,
  );
}

const getDraftKey = (question, member) => `${question.name}/${member.id}/${member.seen}`;
const listDraftKeys = () =>
  state.group.members.map((member) => getDraftKey(state.question, member));

export const getDraft = () => drafts.get(listDraftKeys().find((key) => drafts.has(key)));

/** Return the decision that Enter would commit. It is initially empty for an answer in review. */
export function getDecision() {
  if (getDraft()) return getDraft().decision;
  return state.group.state === "review"
    ? { lines: [], points: null, note: "" }
    : state.group.mark.decision;
}

export function discardDraft() {
  for (const key of listDraftKeys()) if (drafts.has(key)) drafts.delete(key);
}

export function updateDraft(changes) {
  const decision = { ...getDecision(), ...changes };
  discardDraft();
  if (JSON.stringify(decision) === JSON.stringify(getDecision())) return;
  const [member] = state.group.members;
  const draft = { exercise: state.question.name, student: member.id, decision };
  drafts.set(getDraftKey(state.question, member), draft);
}

export function addNotice(message, { exercise, student, decision }) {
  const note = decision?.note ? ` Your comment was: “${decision.note}”` : "";
  notices.set(createId(), { text: message + note, exercise, student });
}

/** Cache a fetched `question`, replay the unsent actions on it, and discard its stale drafts. */
export function cacheQuestion(question) {
  for (const action of outbox.values())
    if (action.exercise === question.name) applyAction(action, question);
  splitGroups(question);
  state.questions.set(question.name, question);
  const members = question.groups.flatMap((group) => group.members);
  if (state.question?.name === question.name) {
    state.question = question;
    members.push(...(state.group?.members ?? []));
  }
  const validKeys = new Set(members.map((member) => getDraftKey(question, member)));
  for (const [key, draft] of drafts) {
    if (draft.exercise === question.name && !validKeys.has(key)) {
      drafts.delete(key);
      addNotice("Your unfinished mark was dropped: the answer or its mark has changed.", draft);
    }
  }
}
