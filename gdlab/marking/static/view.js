// Renders the state. All values are escaped, except server-sanitized HTML passed to `markSafe`.

import { getPreview } from "./preview.js";
import { buildComment, computePoints, formatPoints } from "./rubric.js";
import {
  countAnswers,
  drafts,
  getCounts,
  getDecision,
  getDraft,
  getGroupIndex,
  isAssignedAndPending,
  isStale,
  notices,
  outbox,
  state,
} from "./state.js";

const MAX_VERSION_COUNT = 12; // Distinct code versions displayed for one group.
const MINIMAP_PAGE_SIZE = 120; // In groups.

export const getElement = (id) => document.getElementById(id);
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

class SafeHtml extends String {}
const markSafe = (text) => new SafeHtml(text);

function escapeHtml(value) {
  if (value instanceof SafeHtml) return value;
  if (Array.isArray(value)) return value.map(escapeHtml).join("");
  return String(value ?? "").replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A template tag that escapes every interpolated value. */
export const html = (strings, ...values) =>
  markSafe(String.raw({ raw: strings }, ...values.map(escapeHtml)));
const includeIf = (condition, content) => (condition ? content : "");
const buildButton = (command, label, key, argument) =>
  html`<button data-command="${command}" data-argument="${argument}">${label}${includeIf(key, html` <kbd>${key}</kbd>`)}</button>`;

/** Update the element `id`. Reusing unchanged children preserves scroll, selection and layout. */
export function setContent(id, content) {
  const target = getElement(id);
  const text = String(escapeHtml(content));
  if (target.renderedHtml === text) return;
  const clone = target.cloneNode();
  clone.innerHTML = target.renderedHtml = text;
  for (const link of clone.querySelectorAll("a")) link.target = "_blank";
  const [oldNodes, newNodes] = [[...target.childNodes], [...clone.childNodes]];
  if (oldNodes.length !== newNodes.length) return target.replaceChildren(...newNodes);
  oldNodes.forEach((node, index) => {
    if (!node.isEqualNode(newNodes[index])) node.replaceWith(newNodes[index]);
  });
}

export function renderPage() {
  renderStatus();
  if (!state.overview) return;
  const entries = state.overview.questions.map((entry) => ({ ...entry, ...getCounts(entry) }));
  renderQuestionList(entries);
  renderNotices(entries);
  document.body.classList.toggle("finished", !state.group);
  document.body.classList.toggle("on-code", state.question?.written === false);
  getElement("done").hidden = Boolean(state.group) || !state.question;
  if (!state.group) return renderCompletionScreen(entries);
  setContent("statement", markSafe(state.question.statement));
  setContent("model", markSafe(state.question.modelAnswer));
  renderMinimap();
  renderAnswerInfo();
  renderAnswer();
  renderRubric();
  renderScore();
}

function renderStatus() {
  const hasDraft = Boolean(state.group && getDraft());
  const otherDraftCount = drafts.size - (hasDraft ? 1 : 0);
  const messages = [
    includeIf(outbox.size, `${formatCount(outbox.size, "change")} not yet stored.`),
    includeIf(hasDraft, "This mark awaits Enter."),
    includeIf(
      otherDraftCount,
      `${formatCount(otherDraftCount, "unfinished mark")}: click to go there.`,
    ),
    state.serverError,
  ].filter(Boolean);
  setContent("status", messages.join(" ") || "✓ All stored");
  getElement("status").classList.toggle("unsaved", Boolean(otherDraftCount || state.serverError));
}

const sumBy = (entries, key) => entries.reduce((total, entry) => total + entry[key], 0);

function renderQuestionList(entries) {
  const buildRow = (entry, index, rows) => html`
    ${includeIf(entry.notebookTitle !== rows[index - 1]?.notebookTitle, html`<h3>${entry.notebookTitle}</h3>`)}
    <button data-command="openQuestion" data-argument="${entry.name}" aria-current="${entry.name === state.question?.name}">
      <span>${entry.title}</span>
      ${includeIf(entry.flagged, html`<span class="flags" data-command="showNextFlagged" data-argument="${entry.name}" title="Go to a flagged answer">⚑${entry.flagged}</span>`)}
      ${includeIf(entry.wrong, html`<span class="muted" title="They have the grader's 0, and need nothing from you">${entry.wrong} wrong</span>`)}
      ${includeIf(entry.pending, html`<b title="Left to mark">${entry.pending}</b>`)}
      ${includeIf(!entry.pending && !entry.wrong, html`<span class="muted">✓</span>`)}
    </button>`;
  const buildSection = (title, isWritten) => {
    const rows = entries.filter((entry) => entry.total && entry.written === isWritten);
    return includeIf(rows.length, html`<h2>${title}</h2>${rows.map(buildRow)}`);
  };
  setContent("questions", [buildSection("Written", true), buildSection("Code", false)]);
  const totalCount = sumBy(entries, "total") - sumBy(entries, "wrong");
  const pendingCount = sumBy(entries, "pending");
  Object.assign(getElement("progress"), { max: totalCount || 1, value: totalCount - pendingCount });
  setContent("remaining", html`<b>${pendingCount}</b> left to mark`);
}

function renderNotices(entries) {
  const { outdatedCount } = state.overview;
  const getTitle = (name) => entries.find((entry) => entry.name === name)?.title ?? name;
  setContent("notices", [
    includeIf(state.skipNotice, html`<p class="notice">${state.skipNotice}</p>`),
    includeIf(
      outdatedCount,
      html`<p class="notice">Left out until you run <code>gdlab grade</code>: ${formatCount(outdatedCount, "new or changed hand-in")}.</p>`,
    ),
    includeIf(
      state.group && isStale(),
      html`<p class="notice">This answer or its mark has changed since it was shown. ${buildButton("resetGroup", "Show it as it is now", "r")}</p>`,
    ),
    [...notices].map(
      ([id, notice]) => html`<p class="notice"><b>${getTitle(notice.exercise)}:</b> ${notice.text}
      ${buildButton("showNotice", "Show", "", id)} ${buildButton("dismissNotice", "Dismiss", "", id)}</p>`,
    ),
  ]);
}

function renderCompletionScreen(entries) {
  if (state.isStalled)
    return setContent("done", html`<h3>Waiting for the server</h3><p>${state.serverError}</p>`);
  const pendingCount = sumBy(entries, "pending");
  const wrongCount = sumBy(entries, "wrong");
  const flaggedCount = sumBy(entries, "flagged");
  const nextSteps = html`<p>Next: <code>gdlab export</code> for the grades, and <code>gdlab feedback</code>.</p>`;
  setContent(
    "done",
    html`
    <h3>${pendingCount ? "You have come to the end" : "Nothing is left to mark"}</h3>
    ${pendingCount ? html`<p>Left in other shares, or new since: ${formatCount(pendingCount, "answer")}.</p>` : nextSteps}
    ${includeIf(flaggedCount, html`<p>Flagged: ${formatCount(flaggedCount, "answer")}. Click a ⚑ in the list.</p>`)}
    ${includeIf(wrongCount, html`<p>The grader gave no points for ${formatCount(wrongCount, "wrong function")}. To give partial credit, choose one under Code.</p>`)}
    <p>${buildButton("navigateBack", "Back", "b")} ${buildButton("undoGrade", "Undo", "u")}</p>`,
  );
}

function renderMinimap() {
  const currentIndex = getGroupIndex();
  const start = Math.max(0, currentIndex - (currentIndex % MINIMAP_PAGE_SIZE));
  const groups = state.question.groups.slice(start, start + MINIMAP_PAGE_SIZE);
  const cells = groups.map((group, offset) => {
    const index = start + offset;
    const className = `${group.state} ${includeIf(group.flagged, "flagged")} ${includeIf(index === currentIndex, "current")}`;
    return html`<i class="${className}" data-command="showGroupAt" data-argument="${index}"></i>`;
  });
  setContent("minimap", cells);
}

function renderAnswerInfo() {
  const { question, group } = state;
  const buildTag = (text, className = "") => html`<span class="tag ${className}">${text}</span>`;
  const memberNoun = question.written ? "identical answers" : "students";
  const pendingCount = countAnswers(question.groups.filter(isAssignedAndPending));
  const studentLabels = group.members.map(({ id, name }) => (name ? `${name} (${id})` : id));
  setContent("answer-info", [
    html`<span>${getGroupIndex() + 1} of ${question.groups.length}${includeIf(pendingCount, ` · ${pendingCount} left`)}</span>`,
    includeIf(group.resultLabel, buildTag(group.resultLabel, "warn")),
    includeIf(group.members.length > 1, [
      buildTag(`${group.members.length} ${memberNoun}`),
      buildButton("splitGroup", "One by one", "o"),
    ]),
    includeIf(group.nearModel, buildTag("Nearly the model answer's words")),
    includeIf(group.nearClassmate, buildTag("Nearly a classmate's words")),
    includeIf(group.flagged, buildTag("⚑ Flagged", "warn")),
    includeIf(
      question.written,
      buildButton("toggleRawText", state.showRawText ? "Rendered" : "As typed", "t"),
    ),
    includeIf(state.showNames, buildTag(studentLabels.join(", "), "students")),
  ]);
}

function renderAnswer() {
  const { question, group } = state;
  const members = question.written ? group.members.slice(0, 1) : group.members;
  const versions = [...new Map(members.map((member) => [member.html, member])).values()];
  const hiddenCount = versions.length - MAX_VERSION_COUNT;
  const buildBody = (member) => {
    if (!member.text) return html`<p class="muted">No answer could be read.</p>`;
    return state.showRawText ? html`<pre class="raw">${member.text}</pre>` : markSafe(member.html);
  };
  const answerHtml = [
    includeIf(group.message, html`<p class="message">${markSafe(group.message)}</p>`),
    versions
      .slice(0, MAX_VERSION_COUNT)
      .map((member) => html`<div class="version">${buildBody(member)}</div>`),
    includeIf(
      hiddenCount > 0,
      html`<p class="muted">And ${hiddenCount} more. “One by one” shows each.</p>`,
    ),
  ];
  if (group.state === "review") return setContent("answer", buildComparison(group, answerHtml));
  const holdNotice = html`<p class="notice">Held: ${markSafe(group.hold)} Or give it points, or
    ${buildButton("acceptGrade", `let the grader's verdict count`, "a")}</p>`;
  setContent("answer", [includeIf(group.state === "held", holdNotice), answerHtml]);
}

/** Return the previously graded answer of `group` and the current `answerHtml`, side by side. */
function buildComparison(group, answerHtml) {
  const { points, comment } = group.mark;
  const subject = group.sameText
    ? "A picture, the verdict or the maximum"
    : "The answer or its grading";
  const previousHtml =
    group.previousHtml ?? '<p class="muted">An older gdlab did not keep its text.</p>';
  return html`
    <p class="notice">${group.sameText === false ? "The answer" : subject} changed after it was marked.
      Mark it anew, or ${buildButton("acceptGrade", `keep ${formatPoints(points)}`, "a")}</p>
    <div class="comparison">
      <div><h2>Before: ${formatPoints(points)}</h2>${markSafe(previousHtml)}${includeIf(comment, html`<p class="muted">Comment: ${comment}</p>`)}</div>
      <div><h2>Now</h2>${answerHtml}</div>
    </div>`;
}

function renderRubric() {
  const { question } = state;
  const selectedIds = getDecision().lines;
  const formatSigned = (points) =>
    `${includeIf(points > 0, "+")}${includeIf(points, formatPoints(points).replace("-", "−"))}`;
  const buildRow = (item, index) => html`
    <div class="rubric-item">
      <button class="toggle" data-command="toggleItem" data-argument="${index + 1}" aria-pressed="${selectedIds.includes(item.id)}">
        ${includeIf(index < 9, html`<kbd>${index + 1}</kbd>`)}
        <div>${markSafe(item.html)}${includeIf(
          item.comment && item.comment !== item.text,
          html`<p class="muted">${item.expected ? "If lacking: " : ""}“${item.comment}”</p>`,
        )}</div>
        <b>${formatSigned(item.points)}</b>
      </button>
      <button class="edit" data-command="editItem" data-argument="${index + 1}" title="Edit: e, then ${index + 1}" aria-label="Edit line ${index + 1}">✎</button>
    </div>`;
  const placeholder = html`<p class="muted">No lines yet. Add one to reuse its points and its comment.</p>`;
  setContent("rubric", question.rubric.length ? question.rubric.map(buildRow) : placeholder);
  setContent("remarks", [
    includeIf(
      question.guideChanged,
      html`<p class="notice">The guide was edited after this rubric was first used. It now reads:</p>`,
    ),
    markSafe(question.remarks),
  ]);
}

function buildPreview(comment) {
  const previewHtml = getPreview(comment);
  if (previewHtml === null) {
    return html`<span class="muted">The comment, as typed</span><blockquote class="raw">${comment}</blockquote>`;
  }
  return html`<span class="muted">The student reads</span><blockquote>${markSafe(previewHtml)}</blockquote>`;
}

function renderScore() {
  const { question, group } = state;
  const decision = getDecision();
  const points = computePoints(question, decision);
  const effectivePoints = points ?? (group.state === "review" ? null : group.autoPoints);
  getElement("points").placeholder = effectivePoints === null ? "–" : formatPoints(effectivePoints);
  if (getElement("note").value !== decision.note) getElement("note").value = decision.note;
  const memberCount = group.members.length;
  setContent("recipients", memberCount > 1 ? `these ${memberCount} students` : "this student");
  setContent("max", `/ ${formatPoints(question.maxPoints)}`);
  setContent("input-error", state.inputError);

  const comment = buildComment(question, decision);
  const hasDeduction = points !== null && points < question.maxPoints;
  setContent("comment-preview", [
    comment && buildPreview(comment),
    includeIf(
      question.written && hasDeduction && !comment,
      html`<p class="muted">The student gets no reason yet. A comment on a line (✎) reaches all who lack that line, also those already marked.</p>`,
    ),
  ]);

  let source = includeIf(group.autoPoints !== null && group.state !== "review", "From the grader");
  if (group.state === "marked")
    source = `Marked ${group.mark.marker ? `by ${group.mark.marker}` : "outside this page"}`;
  if (getDraft()) source = "Enter stores it";
  const extraCredit = group.mark.extra_credit;
  setContent("grade-source", [source, includeIf(extraCredit, ` (extra credit: ${extraCredit})`)]);
}
