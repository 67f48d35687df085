// Saves marks, and remembers those that can be undone and those that were not saved.

import { Refused, call } from "./api.js";
import { useEffect, useState } from "./libraries/preact.js";

// A mark is noted in the browser before it is sent, so that even a closed page cannot lose it unnoticed.
const UNSAVED_KEY = "edged-unsaved-marks";
const SAVE_TIMEOUT_MS = 8000;
const MAX_UNDO = 200;
const [NO_LONGER_KEPT, MARKED_BY_ANOTHER] = [404, 409];

const changes = new EventTarget();
const undoable = [];

function readUnsaved() {
  return JSON.parse(localStorage.getItem(UNSAVED_KEY) ?? "{}");
}

function setUnsaved(id, attempt) {
  localStorage.setItem(UNSAVED_KEY, JSON.stringify({ ...readUnsaved(), [id]: attempt }));
  changes.dispatchEvent(new Event("change"));
}

/**
 * A change is { part, mark, replaces }, and each mark is { label, kind }. A label of null is no mark.
 * The daemon refuses it if the part no longer has the mark that it replaces.
 */
function post({ part, mark, replaces }) {
  const body = { ...mark, replaces, boot: part.boot, seq: part.seq };
  return call(`records/${part.id}/label`, { body, timeoutMs: SAVE_TIMEOUT_MS });
}

const reversed = ({ part, mark, replaces }) => ({ part, mark: replaces, replaces: mark });

/** Gives the change as it was saved, or nothing. */
async function send({ part, mark, replaces, isUndo }) {
  const attempt = { part, mark, replaces, isUndo, sentAt: Date.now() };
  setUnsaved(part.id, attempt);
  try {
    const { label, kind } = await post(attempt);
    const saved = { ...attempt, mark: { label, kind } };
    setUnsaved(part.id, undefined);
    if (!isUndo) undoable.push(saved);
    if (undoable.length > MAX_UNDO) undoable.shift();
    return saved;
  } catch (error) {
    setUnsaved(part.id, { ...attempt, problem: error.message, wasRefused: error instanceof Refused });
  }
}

export function saveMark(record, mark) {
  const part = { id: record.id, part_id: record.part_id, boot: record.boot, seq: record.seq };
  return send({ part, mark, replaces: { label: record.label, kind: record.label_kind } });
}

export const canUndo = () => undoable.length > 0;
export const undoMark = () => send({ ...reversed(undoable.pop()), isUndo: true });
export const sendAgain = (attempt) => send(attempt);

/** A daemon that did not answer may have saved the mark all the same, so it is taken back first. */
export async function giveUp(attempt) {
  try {
    if (!attempt.wasRefused) await post(reversed(attempt));
  } catch (error) {
    const isSettled = error.status === NO_LONGER_KEPT || error.status === MARKED_BY_ANOTHER;
    if (!isSettled) return setUnsaved(attempt.part.id, { ...attempt, problem: `It cannot be given up yet. ${error.message}` });
  }
  setUnsaved(attempt.part.id, undefined);
}

export function useUnsavedMarks() {
  const [, redraw] = useState(0);
  useEffect(() => {
    const follow = () => redraw((count) => count + 1);
    changes.addEventListener("change", follow);
    return () => changes.removeEventListener("change", follow);
  }, []);
  const hasFailed = (attempt) => attempt.problem || Date.now() - attempt.sentAt > SAVE_TIMEOUT_MS;
  return Object.values(readUnsaved()).filter(hasFailed);
}
