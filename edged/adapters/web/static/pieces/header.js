// What stays in view on every screen: the way to the others, the line's health, and marks that were not saved.

import { addressOf, goTo } from "../address.js";
import { html } from "../libraries/preact.js";
import { giveUp, sendAgain, useUnsavedMarks } from "../marks.js";
import { counted, markWords, moment } from "../words.js";
import { Button } from "./button.js";

export function Header({ screen, live, isLive }) {
  function find(event) {
    event.preventDefault();
    goTo("find", { part_id: event.target.part.value });
  }
  return html`
    <header>
      <nav aria-label="Screens">
        <a class="button" href=${addressOf("")} aria-current=${screen === "" ? "page" : null}>Line</a>
        <a class="button" href=${addressOf("review")} aria-current=${screen === "review" ? "page" : null}>Review</a>
      </nav>
      <form role="search" onSubmit=${find}>
        <input name="part" aria-label="Part id" placeholder="Part id" required autocomplete="off" autocapitalize="off" />
        <button>Find</button>
      </form>
      <${Health} live=${live} isLive=${isLive} />
      <${UnsavedMarks} />
    </header>
  `;
}

function Health({ live, isLive }) {
  if (!live.data && !live.error) return html`<p class="health">Connecting…</p>`;
  if (!isLive) {
    const since = live.answeredAt ? ` since ${moment(live.answeredAt / 1000)}` : "";
    const problem = live.error?.status ? live.error.message : `No connection to the daemon${since}`;
    return html`<p key="lost" class="health warning" role="alert">⚠ ${problem}. Nothing here is live.</p>`;
  }
  const { stations, troubles } = live.data;
  const troubled = stations.filter((station) => station.troubles.length);
  const summaries = troubles.map((trouble) => trouble.title);
  if (troubled.length === 1) summaries.unshift(`${troubled[0].name}: ${troubled[0].troubles[0].title}`);
  if (troubled.length > 1) summaries.unshift(`${troubled.length} stations need attention`);
  return summaries.length
    ? html`<a class="health warning" href=${addressOf("")}><span>⚠ ${summaries.join(" · ")}</span></a>`
    : html`<p class="health">✔ ${counted(stations.length, "station")} ready</p>`;
}

function UnsavedMarks() {
  const attempts = useUnsavedMarks();
  if (!attempts.length) return null;
  const { part, mark, problem } = attempts[0];
  const wanted = mark.label ? `be ${markWords(mark.label, mark.kind)}` : "lose its mark";
  return html`
    <div class="unsaved" role="alert">
      <p>
        <strong>✖ ${counted(attempts.length, "mark")} NOT saved.</strong>
        ${" "}Part <a href=${addressOf("part", { id: part.id })}>${part.part_id}</a> was to ${wanted}.
        ${" "}${problem ?? "The page was closed before the daemon answered"}.
      </p>
      <${Button} onClick=${() => attempts.forEach(sendAgain)}>Save again<//>
      <${Button} data-once onClick=${() => giveUp(attempts[0])}>Give up this mark<//>
    </div>
  `;
}
