// The comment preview. The server renders it with the same code as the feedback page.

import { fetchCommentHtml } from "./api.js";
import { state } from "./state.js";

let lastPreview = { comment: "", html: null, group: null };
let isRequestPending = false;

async function requestPreview(comment) {
  isRequestPending = true;
  const { group } = state;
  lastPreview = { comment, group, html: await fetchCommentHtml(comment) };
  isRequestPending = false;
  document.dispatchEvent(new Event("statechange"));
}

/** Return the HTML of `comment` or, until it arrives, the current group's last preview or null. */
export function getPreview(comment) {
  if (comment === lastPreview.comment) return lastPreview.html;
  if (!isRequestPending) requestPreview(comment);
  return lastPreview.group === state.group ? lastPreview.html : null;
}
