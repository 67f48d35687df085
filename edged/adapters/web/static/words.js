// How verdicts, numbers and times are said. A verdict always has a sign and a word, so that colour never decides.

export const SIGNS = { pass: "✔", fail: "✖", not_inspected: "?" };
export const VERDICTS = { pass: "✔ PASS", fail: "✖ FAIL", not_inspected: "⚠ NOT INSPECTED" };

export const number = (value) => value.toLocaleString("en");
export const counted = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;
export const score = (value) => value?.toPrecision(3) ?? "–";

export function duration(seconds) {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** From seconds since the epoch or from ISO text. The date is left out if it is today's. */
export function moment(time) {
  const date = new Date(typeof time === "number" ? 1000 * time : time);
  return (date.toDateString() === new Date().toDateString() ? TIME : DATE_AND_TIME).format(date);
}

/** The defect's kind, or why the part was not inspected. */
export const cause = (finding) => finding.kind ?? finding.reason ?? "";

export function markWords(label, kind) {
  if (!label) return "not marked";
  return kind ? `marked ${label}: ${kind}` : `marked ${label}`;
}

export const shadowWords = (shadow) => (shadow.outcome === "shadow_passes" ? "The shadow passes it" : "The shadow rejects it");
