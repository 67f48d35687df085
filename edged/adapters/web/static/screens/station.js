// One station: its last part and last reject, the shift's totals, and its scores and latency over time.

import { addressOf } from "../address.js";
import { html, useState } from "../libraries/preact.js";
import { useAnswer } from "../loading.js";
import { Button } from "../pieces/button.js";
import { LatencyChart, ScoreChart } from "../pieces/charts.js";
import { Frame, rejectedPockets } from "../pieces/frame.js";
import { EvidenceOff, Troubles } from "../pieces/troubles.js";
import { Banner, PartBanner, VerdictTag, idleBanner } from "../pieces/verdict.js";
import { VERDICTS, cause, duration, moment, number, score } from "../words.js";

const findAddress = (part) => addressOf("find", { part_id: part.part_id, entry: part.entry });

export function StationScreen({ line, isLive, values }) {
  const station = line.stations.find((one) => one.name === values.name);
  if (!station) return html`<main><h1>This line has no station “${values.name}”</h1></main>`;
  return html`<${Station} key=${station.name} line=${line} station=${station} isLive=${isLive} />`;
}

function Station({ line, station, isLive }) {
  const path = `stations/${encodeURIComponent(station.name)}`;
  const { data: parts, error } = useAnswer(`${path}/parts`, { everyMs: 500, timeoutMs: 3000 });
  return html`
    <main class="station">
      <div class="title">
        <h1>${station.name}</h1>
        <dl class="facts">
          <div><dt>Recipe</dt><dd>${station.recipe}</dd></div>
          <div><dt>Model</dt><dd>${station.model}</dd></div>
          <div><dt>Shadow</dt><dd>${station.shadow ?? "none"}</dd></div>
        </dl>
      </div>
      <div class="troubles"><${Troubles} troubles=${[...station.troubles, ...line.troubles]} now=${line.now} /></div>
      <${LastPart} part=${parts?.latest} idle=${idleBanner(station, isLive && !error)} />
      <${LastReject} part=${parts?.last_reject} station=${station} keepsEvidence=${line.keeps_evidence} />
      <${Totals} name=${station.name} />
      <${Charts} path=${path} deadlineMs=${station.deadline_ms} />
      <${RecentRejects} rejects=${parts?.rejects ?? []} name=${station.name} keepsEvidence=${line.keeps_evidence} />
    </main>
  `;
}

function LastPart({ part, idle }) {
  const loading = html`<${Banner} look="idle" word="…">Loading<//>`;
  return html`
    <section class="last-part ${idle ? "old" : ""}" aria-labelledby="last-part">
      <h2 id="last-part">Last part ${part && html`<small>${moment(part.captured_at)}</small>`}</h2>
      ${idle ?? (part ? html`<${PartBanner} part=${part} />` : loading)}
      ${part && html`<${Views} part=${part} />`}
      ${part && idle && html`<p class="detail">Part ${part.part_id} had the verdict “${part.verdict.replace("_", " ")}”.</p>`}
    </section>
  `;
}

function LastReject({ part, station, keepsEvidence }) {
  const age = station.last_reject && `, ${duration(station.last_reject.age_s)} ago`;
  return html`
    <section class="last-reject ${station.new_rejects ? "new" : ""}" aria-labelledby="last-reject">
      <h2 id="last-reject">Last reject ${part && html`<small>${moment(part.captured_at)}${age}</small>`}</h2>
      ${part ? html`<${PartBanner} part=${part} /><${Views} part=${part} />` : html`<p>None since the daemon started.</p>`}
      ${keepsEvidence ? part && html`<a class="button" href=${findAddress(part)}>Review this part</a>` : html`<${EvidenceOff} />`}
    </section>
  `;
}

function Views({ part }) {
  const caption = (view) =>
    [
      part.views.length > 1 && `${view.name}: ${VERDICTS[view.verdict]}`,
      view.score !== null && `score ${score(view.score)}, threshold ${score(view.threshold)}`,
      rejectedPockets(view),
    ].filter(Boolean).join(" · ");
  return html`
    <div class="views">
      ${part.views.map(
        (view) => html`
          <figure key=${view.name}>
            ${view.frame
              ? html`<${Frame} picture=${view.frame} view=${view} label="Part ${part.part_id}, view ${view.name}" />`
              : html`<p class="frame">No picture</p>`}
            <figcaption>${caption(view)}</figcaption>
          </figure>
        `,
      )}
    </div>
  `;
}

function Totals({ name }) {
  const { data, error } = useAnswer("totals", { everyMs: 1000 });
  const totals = !error && data?.stations[name];
  const heading = html`<h2 id="totals">${data?.is_shift === false ? "Today" : "This shift"} ${data && html`<small>since ${moment(data.since)}</small>`}</h2>`;
  if (!totals) return html`<section class="totals" aria-labelledby="totals">${heading}<p>${error?.message}</p></section>`;
  const figures = {
    Parts: number(totals.parts),
    Yield: totals.yield === null ? "–" : `${(100 * totals.yield).toFixed(1)}%`,
    Passed: number(totals.pass),
    Failed: number(totals.fail),
    "Not inspected": number(totals.not_inspected),
  };
  return html`
    <section class="totals" aria-labelledby="totals">
      ${heading}
      <dl class="figures">
        ${Object.entries(figures).map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}
      </dl>
      <${Bars} title="Defects by kind" counts=${totals.defects} />
      <${Bars} title="Why parts were not inspected" counts=${totals.reasons} isCodes />
      <${Bars} title="The shadow model" counts=${totals.shadow} isCodes />
    </section>
  `;
}

function Bars({ title, counts, isCodes }) {
  const rows = Object.entries(counts).sort(([, one], [, other]) => other - one);
  if (!rows.length) return null;
  return html`
    <table class="bars">
      <caption>${title}</caption>
      ${rows.map(
        ([name, count]) => html`
          <tr key=${name}>
            <th scope="row">${isCodes ? name.replaceAll("_", " ") : name}</th>
            <td><div style=${{ width: `${(100 * count) / rows[0][1]}%` }}></div></td>
            <td>${number(count)}</td>
          </tr>
        `,
      )}
    </table>
  `;
}

function Charts({ path, deadlineMs }) {
  const [by, setBy] = useState("part");
  const { data } = useAnswer(`${path}/charts?by=${by}`, { everyMs: by === "part" ? 1000 : 5000 });
  const views = Object.entries(data ?? {});
  const title = (view) => (views.length > 1 ? `Scores of view ${view}` : "Scores");
  return html`
    <section class="charts" aria-labelledby="charts">
      <div class="row">
        <h2 id="charts">Over time</h2>
        <${Button} aria-pressed=${by === "part"} onClick=${() => setBy("part")}>200 parts<//>
        <${Button} aria-pressed=${by === "minute"} onClick=${() => setBy("minute")}>12 hours<//>
      </div>
      ${views.map(([view, runs]) => html`<${ScoreChart} key=${view} runs=${runs} title=${title(view)} />`)}
      ${data?.main ? html`<${LatencyChart} runs=${data.main} deadlineMs=${deadlineMs} />` : html`<p>No part yet.</p>`}
    </section>
  `;
}

function RecentRejects({ rejects, name, keepsEvidence }) {
  return html`
    <section class="recent-rejects" aria-labelledby="recent-rejects">
      <div class="row">
        <h2 id="recent-rejects">Recent rejects</h2>
        ${keepsEvidence && html`<a class="button" href=${addressOf("review", { station: name, verdict: "reject" })}>Review them all</a>`}
      </div>
      ${!rejects.length && html`<p>None since the daemon started.</p>`}
      <ul>
        ${rejects.map(
          (reject) => html`
            <li key=${reject.entry}>
              <a class="button" href=${findAddress(reject)}>
                <span><${VerdictTag} verdict=${reject.verdict} /> ${reject.part_id} ${cause(reject)}</span>
                <span class="detail">${moment(reject.captured_at)}</span>
              </a>
            </li>
          `,
        )}
      </ul>
    </section>
  `;
}
