// The API client. Requests that involve grades are serialized, so responses arrive in order.

import {
  addNotice,
  cacheQuestion,
  evictOtherQuestions,
  getCounts,
  outbox,
  state,
  undoStack,
} from "./state.js";

const PREFETCH_QUESTION_COUNT = 2;
const MAX_BATCH_SIZE = 50; // Actions per request.
const SEND_INTERVAL_MS = 250; // Actions within this interval are batched into the next request.
let queueTail = Promise.resolve();
let isSending = false;
const loadCallbacks = new Map(); // By question name. Called when the question is fetched.

function enqueueTask(task) {
  const result = queueTail.then(task);
  queueTail = result.catch(() => {});
  return result;
}

async function sendRequest(path, body) {
  const options = { headers: { "X-XSRFToken": document.body.dataset.xsrf } };
  if (body) Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The server does not answer. Is `gdlab mark` running?");
  });
  if (response.status === 403) throw new Error("Open the address that `gdlab mark` printed.");
  const data = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(data.message || `The server failed (${response.status}).`);
  return data;
}

async function fetchQuestion(name) {
  cacheQuestion(await sendRequest(`question/${encodeURIComponent(name)}?names=${state.showNames}`));
  loadCallbacks.get(name)?.();
}

/** Send a snapshot of the outbox, so that continuous input cannot starve other requests. */
async function flushOutbox() {
  const unsentActions = [...outbox.values()];
  while (unsentActions.length) {
    const batch = unsentActions.splice(0, MAX_BATCH_SIZE);
    const actions = batch.map(({ after, ...action }) => action);
    const { rejections } = await sendRequest("actions", { actions });
    const staleNames = new Set();
    for (const action of batch) {
      outbox.delete(action.id);
      if (action.id in rejections || action.kind === "settle") staleNames.add(action.exercise);
      if (action.id in rejections) {
        undoStack.delete(action.id);
        const target = { ...action, student: Object.keys(action.seen)[0] };
        addNotice(`Your ${action.kind} was not stored. ${rejections[action.id]}`, target);
      }
    }
    for (const name of staleNames) {
      if (name === state.question?.name) await fetchQuestion(name);
      else state.questions.delete(name);
    }
    if (staleNames.size) await fetchOverview();
  }
}

/** Fetch the overview, and evict each cached question whose counts differ from it. */
async function fetchOverview() {
  state.overview = await sendRequest("overview");
  const unsentNames = new Set([...outbox.values()].map((action) => action.exercise));
  for (const entry of state.overview.questions) {
    const differs = Object.entries(getCounts(entry)).some(([key, count]) => entry[key] !== count);
    if (differs && entry.name !== state.question?.name && !unsentNames.has(entry.name)) {
      state.questions.delete(entry.name);
    }
  }
}

async function fetchIfAbsent(name) {
  if (!state.questions.has(name)) await fetchQuestion(name);
}

/** Enqueue `task`. An error is stored in `state.serverError`; `refreshState` retries later. */
async function runTask(task) {
  try {
    await enqueueTask(task);
    state.serverError = "";
  } catch (error) {
    state.serverError = error.message;
  }
  document.dispatchEvent(new Event("statechange"));
}

export async function sendActions() {
  if (isSending) return;
  isSending = true;
  do {
    await runTask(flushOutbox);
    await new Promise((resolve) => setTimeout(resolve, SEND_INTERVAL_MS));
  } while (outbox.size && !state.serverError);
  isSending = false;
}

export const prefetchQuestions = () =>
  runTask(async () => {
    const entries = state.overview.questions;
    const currentIndex = entries.findIndex((entry) => entry.name === state.question?.name);
    const nextEntries = entries.slice(currentIndex + 1).filter((entry) => getCounts(entry).pending);
    for (const { name } of nextEntries.slice(0, PREFETCH_QUESTION_COUNT)) await fetchIfAbsent(name);
  });

/** Return the question `name`, fetching it if necessary. Return undefined if the request fails. */
export async function loadQuestion(name) {
  // If a queued task fetches the question first, do not wait for the rest of the queue.
  if (!state.questions.has(name)) {
    const loaded = new Promise((resolve) => loadCallbacks.set(name, resolve));
    await Promise.race([loaded, runTask(() => fetchIfAbsent(name))]);
  }
  return state.questions.get(name);
}

export const refreshState = () =>
  runTask(async () => {
    await flushOutbox();
    await fetchOverview();
    // After a restart, the server serves a question's images only once it is fetched again.
    if (state.serverError) evictOtherQuestions();
    if (state.question) await fetchQuestion(state.question.name);
  });

/** Return the HTML of `comment`, or null on failure. Not queued, because it involves no grade. */
export const fetchCommentHtml = (comment) =>
  sendRequest("preview", { comment }).then(
    (data) => data.html,
    () => null,
  );

export const sendRubricEdit = (name, edit) =>
  enqueueTask(async () => {
    await flushOutbox(); // The change counts must include the unsent grades.
    try {
      return await sendRequest(`rubric/${encodeURIComponent(name)}`, edit);
    } finally {
      await fetchQuestion(name);
    }
  });
