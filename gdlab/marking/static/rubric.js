// Computes the points and comment of a decision. Mirrors rubric.py, which is authoritative.
// `decision.lines` holds the selected item ids; `item.expected` is `RubricItem.is_required`.

export const formatPoints = (points) => String(Number(points.toFixed(4)));

/** Parse a decimal or a fraction, such as "0,5", ".5" or "1/2". Return NaN if `text` is invalid. */
export function parsePoints(text) {
  const match = /^([-+]?(?:\d+\.?\d*|\.\d+))(?:\/([1-9]\d*))?$/.exec(
    text.trim().replace(",", ".").replace("−", "-"),
  );
  return match ? Number(formatPoints(match[1] / (match[2] ?? 1))) : NaN;
}

export const hasScoredItem = (question, decision) =>
  question.rubric.some((item) => item.points && decision.lines.includes(item.id));

export function computePoints(question, decision) {
  if (decision.points !== null || !decision.lines.length) return decision.points;
  const itemPoints = question.rubric.map((item) => item.points);
  const hasOnlyDeductions = Math.min(...itemPoints) < 0 && Math.max(...itemPoints) <= 0;
  let total = hasOnlyDeductions ? question.maxPoints : 0;
  for (const item of question.rubric) if (decision.lines.includes(item.id)) total += item.points;
  return Number(formatPoints(Math.min(Math.max(total, 0), question.maxPoints)));
}

export function buildComment(question, decision) {
  const points = computePoints(question, decision);
  const isSelected = (item) => decision.lines.includes(item.id);
  const reportsMissing =
    points !== question.maxPoints && (points === 0 || hasScoredItem(question, decision));
  const items = question.rubric.filter((item) =>
    item.expected ? reportsMissing && !isSelected(item) : isSelected(item),
  );
  return [...items.map((item) => item.comment), decision.note.trim()].filter(Boolean).join("\n\n");
}
