// One part of the review queue, to look at and to mark. Every control has its place before anything has loaded.

import { addressOf, asQuery, replaceAddress } from "../address.js";
import { html, useEffect, useRef, useState } from "../libraries/preact.js";
import { useAnswer } from "../loading.js";
import { canUndo, saveMark, undoMark } from "../marks.js";
import { Button, pressByShortcut } from "../pieces/button.js";
import { rejectedPockets } from "../pieces/frame.js";
import { VerdictTag } from "../pieces/verdict.js";
import { Viewer } from "../pieces/viewer.js";
import { cause, markWords, moment, score, shadowWords } from "../words.js";

// No part can be marked until its picture has been up this long, so a second tap cannot mark the next part unseen.
const LOOK_MS = 500;
const KINDS_WITH_KEYS = 9;

/** For the queue, which goes back to this part's tile. */
export const lastOpened = { id: null };

const kindsAsFirstSeen = new Set();

/** A new kind goes last, so that no button moves and no key changes its meaning while the page is open. */
function inSteadyOrder(kinds) {
  kinds.forEach((kind) => kindsAsFirstSeen.add(kind));
  return [...kindsAsFirstSeen].filter((kind) => kinds.includes(kind));
}

export function PartScreen({ values }) {
  const { id: idText, ...filters } = values;
  const id = Number(idText);
  const answer = useAnswer(`records/${id}${asQuery(filters)}`, { everyMs: 1000 });
  const isGone = answer.error?.status === 404;
  const record = answer.isCurrent && !isGone ? answer.data : undefined;
  const choices = useAnswer(`choices${asQuery({ station: filters.station })}`);
  const [seenId, setSeenId] = useState();
  const [{ isSaving, news }, setSaving] = useState({});
  const lookTimer = useRef();
  useEffect(() => {
    lastOpened.id = id;
    setSeenId(undefined);
    return () => clearTimeout(lookTimer.current);
  }, [id]);
  useEffect(() => {
    addEventListener("keydown", pressByShortcut);
    return () => removeEventListener("keydown", pressByShortcut);
  }, []);

  const goTo = (otherId) => replaceAddress("part", { ...filters, id: otherId });

  /** `save` gives the part and its new mark, or nothing. It is followed by the part `nextId`, if there is one. */
  async function change(save, nextId) {
    const address = location.hash;
    setSaving({ isSaving: true, news: "Saving…" });
    const saved = await save();
    setSaving({ news: saved ? `Part ${saved.part.part_id} is ${markWords(saved.mark.label, saved.mark.kind)}.` : "" });
    if (saved && location.hash === address) goTo(nextId ?? saved.part.id);
    if (saved?.mark.kind && !choices.data?.kinds.includes(saved.mark.kind)) choices.refresh();
    answer.refresh();
  }
  function markAs(label, kind = null) {
    change(() => saveMark(record, { label, kind }), label && record.older_id);
  }
  function onShown(shownId) {
    clearTimeout(lookTimer.current);
    lookTimer.current = setTimeout(() => setSeenId(shownId), LOOK_MS);
  }

  const canMark = Boolean(record) && seenId === id && !isSaving;
  const isLast = record && !record.older_id;
  return html`
    <main class="part">
      <${About} record=${record} />
      <${Viewer} record=${record} problem=${!record && answer.error?.message} onShown=${onShown} />
      <${Marks} record=${record} kinds=${inSteadyOrder(choices.data?.kinds ?? [])} isOff=${!canMark} markAs=${markAs} />
      <div class="row steps">
        <a class="button" aria-keyshortcuts="Escape" href=${addressOf("review", filters)}>Queue</a>
        <${Button} shortcut="U" data-once isOff=${isSaving || !canUndo()} onClick=${() => change(undoMark)}>Undo<//>
        <${Button} shortcut="ArrowLeft" isOff=${!record?.newer_id} onClick=${() => goTo(record.newer_id)}>← Previous<//>
        <${Button} shortcut="ArrowRight" isOff=${!record?.older_id} onClick=${() => goTo(record.older_id)}>Next →<//>
      </div>
      <p class="news" role="status">${isLast && "This is the last part. "}${news}</p>
    </main>
  `;
}

function About({ record }) {
  if (!record) return html`<div class="about"><h1>Part</h1></div>`;
  const length = record.regions?.[0]?.length_mm;
  const facts = [
    cause(record),
    rejectedPockets(record),
    length && `${length.toFixed(1)} mm`,
    record.shadow && shadowWords(record.shadow),
    record.score !== null && `score ${score(record.score)}, threshold ${score(record.threshold)}`,
    `${record.station}, ${record.recipe}`,
    moment(record.captured_at),
    record.model,
  ];
  return html`
    <div class="about" tabindex="0">
      <h1>
        <${VerdictTag} verdict=${record.verdict} /> ${record.part_id}${" "}
        <span class="current-mark ${record.label ? "mark" : "detail"}">${markWords(record.label, record.label_kind)}</span>
      </h1>
      <p class="detail">${facts.filter(Boolean).join(" · ")}</p>
    </div>
  `;
}

function Marks({ record, kinds, isOff, markAs }) {
  const isMarked = (label, kind = null) => record?.label === label && record.label_kind === kind;
  const button = (label, kind, shortcut, text) => html`
    <${Button} key=${text} isOff=${isOff} shortcut=${shortcut} aria-pressed=${isMarked(label, kind)} onClick=${() => markAs(label, kind)}>
      ${text}
    <//>
  `;
  function markNewKind(event) {
    event.preventDefault();
    if (isOff) return;
    const field = event.target.kind;
    markAs("defective", field.value.trim());
    field.value = "";
    field.blur();
  }
  return html`
    <div class="row marks" role="group" aria-label="Mark this part">
      ${button("good", null, "G", "✔ Good")} ${button("defective", null, "D", "✖ Defective")}
      <${Button} shortcut="X" isOff=${isOff || !record.label} onClick=${() => markAs(null)}>Unmark<//>
    </div>
    <form class="row kinds" aria-label="Mark it defective, with a kind" onSubmit=${markNewKind}>
      ${kinds.map((kind, index) => button("defective", kind, index < KINDS_WITH_KEYS ? `${index + 1}` : undefined, `✖ ${kind}`))}
      <span key="new" class="new-kind">
        <input name="kind" aria-label="New kind" placeholder="New kind" required autocomplete="off" autocapitalize="off" />
        <button aria-disabled=${isOff}>Mark</button>
      </span>
    </form>
  `;
}
