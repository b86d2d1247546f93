// The entry point: key bindings, event listeners and startup.

import { refreshState } from "./api.js";
import * as commands from "./commands.js";
import { openEditor } from "./editor.js";
import * as navigation from "./navigation.js";
import {
  drafts,
  evictOtherQuestions,
  getMarker,
  isStale,
  notices,
  outbox,
  settings,
  state,
  updateDraft,
} from "./state.js";
import { getElement, html, renderPage, setContent } from "./view.js";

const REFRESH_INTERVAL_MS = 4000;
const INPUT_TIMEOUT_MS = 5000; // Older input is dropped, so it cannot grade an unseen answer.
const MAX_PARTITION_COUNT = 6;

let isAwaitingItemNumber = false;

// The commands that require a displayed group.
const GROUP_COMMANDS = {
  ...commands,
  showPreviousGroup: () => navigation.showAdjacentGroup(-1),
  showNextGroup: () => navigation.showAdjacentGroup(1),
  showGroupAt: (index) =>
    navigation.showGroup(state.question, state.question.groups[index] ?? state.group),
  focusPoints: () => getElement("points").select(),
  focusNote: () => getElement("note").focus(),
  addItem: () => openEditor(0),
  editItem: (itemNumber) => openEditor(Number(itemNumber)),
  promptForItem() {
    isAwaitingItemNumber = true;
    state.inputError = "Press the number of the line to edit.";
  },
  toggleRawText: () => (state.showRawText = !state.showRawText),
};

const GLOBAL_COMMANDS = {
  undoGrade: commands.undoGrade,
  navigateBack: navigation.navigateBack,
  openQuestion: navigation.openQuestion,
  showNextFlagged: navigation.showNextFlagged,
  openPreviousQuestion: () => navigation.openAdjacentQuestion(-1),
  openNextQuestion: () => navigation.openAdjacentQuestion(1),
  showHelp: () => getElement("help").showModal(),
  dismissNotice: (id) => notices.delete(id),
  showNotice(id) {
    const { exercise, student } = notices.get(id);
    notices.delete(id);
    return navigation.showStudent(exercise, student);
  },
  showDraft() {
    const [draft] = drafts.values();
    if (draft) return navigation.showStudent(draft.exercise, draft.student);
  },
  async toggleNames() {
    getElement("names").checked = state.showNames = !state.showNames;
    evictOtherQuestions();
    await refreshState();
    if (state.group && !isStale()) await navigation.reloadGroup();
  },
  changePartition() {
    settings.set("share", getElement("partition").value);
    state.group = null;
    state.question = null;
    return navigation.showNextPending();
  },
};

// Each entry is [keys, command, description].
const KEY_BINDINGS = [
  [["f"], "assignMaxPoints", "Full marks, and go on"],
  [["0"], "assignZeroPoints", "No marks, and go on"],
  [["1…9"], "toggleItem", "Tick a line of the rubric, or untick it"],
  [["Enter"], "commitDraft", "Store the mark, and go on"],
  [["p"], "focusPoints", "Type the points"],
  [["c"], "focusNote", "Write a comment. Enter stores the mark, Esc leaves the box"],
  [["a"], "acceptGrade", "Keep a mark under review, or let a held verdict count"],
  [["s"], "skipGroup", "Skip"],
  [["b", "Backspace"], "navigateBack", "Back to where you were"],
  [["u"], "undoGrade", "Undo"],
  [["Delete"], "clearGrade", "Remove the mark"],
  [["x"], "toggleFlag", "Flag the answer, or unflag it"],
  [["ArrowLeft"], "showPreviousGroup", "The previous answer, marked or not"],
  [["ArrowRight"], "showNextGroup", "The next answer, marked or not"],
  [["["], "openPreviousQuestion", "The previous question"],
  [["]"], "openNextQuestion", "The next question"],
  [["l"], "addItem", "Add a line, or a reusable comment"],
  [["e"], "promptForItem", "Edit a line: e, then its number"],
  [["o"], "splitGroup", "Mark a group one by one"],
  [["t"], "toggleRawText", "Show answers as they were typed"],
  [["r"], "resetGroup", "Show the answer as it is now"],
  [["n"], "toggleNames", "Show or hide names"],
  [["?"], "showHelp", "These keys"],
];

const findCommand = (key) => KEY_BINDINGS.find(([keys]) => keys.includes(key))?.[1];

function runCommand(command, argument) {
  state.inputError = "";
  if (command in GLOBAL_COMMANDS) return GLOBAL_COMMANDS[command](argument);
  if (state.group) return GROUP_COMMANDS[command](argument);
}

// Buffers input while a question loads, so that no event is lost or reordered.
const inputQueue = [];
let isProcessingInput = false;

async function enqueueInput(handler) {
  inputQueue.push({ handler, enqueueTime: performance.now() });
  if (isProcessingInput) return;
  isProcessingInput = true;
  try {
    while (inputQueue.length) {
      await inputQueue.shift().handler();
      const [next] = inputQueue;
      if (next && (performance.now() - next.enqueueTime > INPUT_TIMEOUT_MS || state.isStalled)) {
        state.inputError = `The next answer did not come in time, so ${inputQueue.length} of your keys did nothing.`;
        inputQueue.length = 0;
      }
      renderPage();
    }
  } finally {
    isProcessingInput = false;
  }
}

const isTyping = () => document.activeElement.matches("textarea, input:not([type=checkbox])");

function handleKey(key) {
  const field = document.activeElement;
  if (isTyping()) {
    if (key === "Enter" && field.closest("aside")) return runCommand("commitDraft");
    if (key === "Enter" || key === "Escape") return field.blur();
    // The key was queued and its default action prevented, so apply it to the field here.
    if (key === "Backspace") document.execCommand("delete");
    else if (key.length === 1) document.execCommand("insertText", false, key);
    return;
  }
  const digitCommand = isAwaitingItemNumber ? "editItem" : "toggleItem";
  isAwaitingItemNumber = false;
  if (/^[1-9]$/.test(key)) return runCommand(digitCommand, Number(key));
  const command = findCommand(key.length === 1 ? key.toLowerCase() : key);
  if (command) return runCommand(command);
}

function normalizeKey(event) {
  if ((event.ctrlKey || event.metaKey) && event.key === "z" && !isTyping()) return "u";
  if ((event.ctrlKey || event.metaKey || event.altKey) && !/^[[\]]$/.test(event.key)) return null;
  // On an AZERTY layout, the unshifted digit keys produce other characters.
  const digit = /^Digit(\d)$/.exec(event.code)?.[1];
  return digit && !isTyping() && !event.shiftKey && !findCommand(event.key) ? digit : event.key;
}

document.addEventListener("keydown", (event) => {
  const key = normalizeKey(event);
  if (!key || event.isComposing || document.querySelector("dialog[open]")) return;
  if (isTyping() && !inputQueue.length) {
    if (key !== "Escape" && (key !== "Enter" || event.shiftKey)) return;
  } else if (key.length > 1 && key !== "Escape" && !findCommand(key)) {
    return;
  } else if (
    !isProcessingInput &&
    (key === " " || (key === "Enter" && event.target.matches("button, a, select")))
  ) {
    return; // Preserve the default activation of a control that was focused with Tab.
  }
  event.preventDefault();
  // Ignore auto-repeat, which would grade unread answers.
  if (!event.repeat || key.startsWith("Arrow")) enqueueInput(() => handleKey(key));
});

// A click must not move the focus, or Enter would activate the clicked button instead of commit.
document.addEventListener("mousedown", (event) => {
  if (event.target.closest("[data-command]")) event.preventDefault();
});
document.addEventListener("click", (event) => {
  const { command, argument } = event.target.closest("[data-command]")?.dataset ?? {};
  if (!command) return;
  if (isTyping()) document.activeElement.blur();
  enqueueInput(() => runCommand(command, argument));
});
getElement("note").addEventListener("input", (event) => {
  updateDraft({ note: event.target.value });
  renderPage();
});
getElement("points").addEventListener("blur", () => {
  if (state.group) commands.applyPointsInput();
  renderPage();
});
getElement("marker").addEventListener("input", (event) =>
  settings.set("marker", event.target.value.trim()),
);
for (const [id, command] of [
  ["names", "toggleNames"],
  ["partition", "changePartition"],
]) {
  getElement(id).addEventListener("change", (event) => {
    event.target.blur();
    enqueueInput(() => runCommand(command));
  });
}
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("close", () => document.activeElement.blur());
}
document.addEventListener("statechange", renderPage);
window.addEventListener("beforeunload", (event) => outbox.size && event.preventDefault());

function initializeControls() {
  const options = [html`<option value="1/1">All students</option>`];
  for (let count = 2; count <= MAX_PARTITION_COUNT; count++) {
    for (let number = 1; number <= count; number++) {
      options.push(html`<option value="${number}/${count}">Share ${number} of ${count}</option>`);
    }
  }
  setContent("partition", options);
  getElement("partition").value = settings.get("share") ?? "1/1";
  getElement("marker").value = getMarker();
  const formatKeys = (keys) =>
    keys.map((key) => html`<kbd>${{ ArrowLeft: "←", ArrowRight: "→" }[key] ?? key}</kbd> `);
  setContent(
    "keys",
    KEY_BINDINGS.map(([keys, , text]) => html`<dt>${formatKeys(keys)}</dt><dd>${text}</dd>`),
  );
}

async function pollServer() {
  if (!document.hidden || outbox.size) await refreshState();
  if (state.overview && !state.serverError && (state.isStalled || !state.question)) {
    enqueueInput(() => state.group || navigation.showNextPending());
  }
  setTimeout(pollServer, REFRESH_INTERVAL_MS);
}

history.replaceState(null, "", location.pathname); // Remove the token: the login cookie is set.
initializeControls();
enqueueInput(async () => {
  await refreshState();
  if (state.overview) await navigation.showNextPending();
  setTimeout(pollServer, REFRESH_INTERVAL_MS);
});
