// The dialog that adds, changes or deletes a rubric item.

import { sendRubricEdit } from "./api.js";
import { reloadGroup } from "./navigation.js";
import { formatPoints, parsePoints } from "./rubric.js";
import { createId, isStale, state } from "./state.js";
import { formatCount, getElement, renderPage, setContent } from "./view.js";

// `oldItem` and `id` of the edited item; then `submittedJson` and its `changeCounts` to confirm.
let editState;

/** Open the dialog for the item `itemNumber` (1-based), or for a new item if it is 0. */
export function openEditor(itemNumber) {
  const { html, ...item } = state.question.rubric[itemNumber - 1] ?? {};
  if (itemNumber && !item.id) return;
  editState = { oldItem: itemNumber ? item : null, id: item.id ?? createId() };
  getElement("item-text").value = item.text ?? "";
  getElement("item-points").value = formatPoints(item.points ?? 0);
  getElement("item-comment").value = item.comment ?? "";
  getElement("item-required").value = item.expected ?? false;
  getElement("item-delete").hidden = !itemNumber;
  showMessage("");
  getElement("editor").showModal();
  getElement("item-text").focus();
}

function showMessage(text, buttonLabel = "Save") {
  setContent("item-message", text);
  setContent("item-save", buttonLabel);
}

function readForm() {
  const comment = getElement("item-comment").value.trim();
  return {
    id: editState.id,
    text: getElement("item-text").value.trim() || comment,
    points: parsePoints(getElement("item-points").value || "0"),
    comment,
    expected: getElement("item-required").value === "true",
  };
}

/** Save `item`, or delete it if null. An edit that changes grades must be submitted twice. */
async function submitItem(item) {
  if (Number.isNaN(item?.points)) return showMessage("The points must be a number, such as 0.5.");
  const submittedJson = JSON.stringify(item);
  const confirmed = editState.submittedJson === submittedJson ? editState.changeCounts : null;
  const edit = { old: editState.oldItem, new: item, confirmed };
  try {
    const { applied, changeCounts } = await sendRubricEdit(state.question.name, edit);
    if (applied) {
      getElement("editor").close();
      if (!isStale()) await reloadGroup();
      return renderPage();
    }
    Object.assign(editState, { submittedJson, changeCounts });
    const { points, comments } = changeCounts;
    const changes = [];
    if (points) changes.push(`the points of ${formatCount(points, "mark")}`);
    if (comments) changes.push(`the comment of ${formatCount(comments, "mark")}`);
    const hint = item ? "" : " Press Delete again to go ahead.";
    showMessage(`This changes ${changes.join(" and ")}.${hint}`, item ? "Change them" : "Save");
  } catch (error) {
    showMessage(error.message);
  }
}

getElement("item-form").addEventListener("submit", (event) => {
  event.preventDefault();
  submitItem(readForm());
});
getElement("item-form").addEventListener("input", () => showMessage(""));
getElement("item-comment").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey) return;
  event.preventDefault();
  submitItem(readForm());
});
getElement("item-delete").addEventListener("click", () => submitItem(null));
getElement("item-cancel").addEventListener("click", () => getElement("editor").close());
