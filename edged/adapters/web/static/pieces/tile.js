// One kept part in a list. Its picture loads when it comes into view.

import { addressOf } from "../address.js";
import { html, useEffect, useRef, useState } from "../libraries/preact.js";
import { usePicture } from "../loading.js";
import { cause, markWords, moment, shadowWords } from "../words.js";
import { VerdictTag } from "./verdict.js";

export function Tile({ record, filters }) {
  const element = useRef();
  const [wasInView, setWasInView] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => entries.some((one) => one.isIntersecting) && setWasInView(true));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  const picture = usePicture(wasInView && record.has_frame && `records/${record.id}/picture?small`, { inTurn: true });
  return html`
    <li ref=${element} data-record=${record.id}>
      <a class="tile" href=${addressOf("part", { ...filters, id: record.id })}>
        <span class="thumbnail">
          ${picture.href && html`<img src=${picture.href} alt="" />`}${(picture.error || !record.has_frame) && "No picture"}
        </span>
        <span><${VerdictTag} verdict=${record.verdict} /> ${cause(record)}</span>
        <strong>${record.part_id}</strong>
        <span class="detail">${record.station} · ${moment(record.captured_at)}</span>
        ${record.shadow && html`<span class="detail">${shadowWords(record.shadow)}</span>`}
        <span class=${record.label ? "mark" : "detail"}>${markWords(record.label, record.label_kind)}</span>
      </a>
    </li>
  `;
}
