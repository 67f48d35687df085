// A kept part at the camera's resolution, with its heat map and a good part beside it.

import { asQuery } from "../address.js";
import { html, useEffect, useState } from "../libraries/preact.js";
import { usePicture } from "../loading.js";
import { isWideScreen } from "../touch.js";
import { SIGNS } from "../words.js";
import { Button } from "./button.js";
import { WHOLE, ZoomedFrame, zoomedBy, zoomedTo } from "./zoom.js";

const picturePath = (id, view) => `records/${id}/picture${asQuery({ view: view.name, plain: 1, full: 1 })}`;

/** A state that is `initial` again whenever `subject` changes. */
function useStateFor(subject, initial) {
  const [state, setState] = useState({});
  const valueIn = (held) => (held.subject === subject && "value" in held ? held.value : initial);
  const change = (next) => setState((held) => ({ subject, value: typeof next === "function" ? next(valueIn(held)) : next }));
  return [valueIn(state), change];
}

/** `record` is missing while it loads. `onShown` gets its id once its picture is on the screen. */
export function Viewer({ record, problem, onShown }) {
  const [showsHeat, setShowsHeat] = useState(true);
  const [showsGood, setShowsGood] = useState(isWideScreen);
  const [viewName, setViewName] = useStateFor(record?.id, record?.shown_view);
  const [zoom, setZoom] = useStateFor(`${record?.id} ${viewName}`, WHOLE);
  const view = record?.views.find((one) => one.name === viewName);
  const picture = usePicture(view?.has_frame && picturePath(record.id, view));
  const goodPicture = usePicture(showsGood && view && record.good_part && picturePath(record.good_part.id, view));
  useEffect(() => {
    if (picture.href) onShown(record.id);
  }, [picture.href]);

  const zoomBy = (factor) => () => setZoom((old) => zoomedBy(old, factor, picture));
  const region = view?.regions?.[0];
  const noFrame = view && !view.has_frame && "No picture was kept";
  const noGoodPart = record && !record.good_part && "No good part of this product is kept";
  const shared = { zoom, setZoom };
  return html`
    <div class="panes">
      ${record?.views.length > 1 && html`<${Views} views=${record.views} shown=${view} show=${setViewName} />`}
      <${Pane} label="This part" picture=${picture} view=${showsHeat && view} problem=${problem || noFrame} ...${shared} />
      ${showsGood && html`<${Pane} label="A good part" picture=${goodPicture} problem=${problem || noGoodPart} ...${shared} />`}
    </div>
    <div class="row tools" role="group" aria-label="Picture">
      <${Button} shortcut="+" aria-label="Zoom in" isOff=${!picture.href} onClick=${zoomBy(2)}>+<//>
      <${Button} shortcut="-" aria-label="Zoom out" isOff=${!picture.href} onClick=${zoomBy(0.5)}>−<//>
      <${Button} shortcut="Z" isOff=${!picture.href || (!region && zoom.scale === 1)}
        onClick=${() => setZoom(zoom.scale > 1 ? WHOLE : zoomedTo(region, picture))}>
        ${zoom.scale > 1 ? "Whole" : "Defect"}
      <//>
      <${Button} shortcut="H" aria-pressed=${showsHeat} onClick=${() => setShowsHeat(!showsHeat)}>Heat<//>
      <${Button} shortcut="C" aria-pressed=${showsGood} onClick=${() => setShowsGood(!showsGood)}>Compare<//>
    </div>
  `;
}

function Views({ views, shown, show }) {
  const button = (view) =>
    html`<${Button} aria-pressed=${view === shown} onClick=${() => show(view.name)}>${SIGNS[view.verdict]} ${view.name}<//>`;
  return html`<div class="view-choice" role="group" aria-label="Views">${views.map(button)}</div>`;
}

function Pane({ label, picture, problem, ...rest }) {
  return html`
    <figure class="pane">
      <figcaption>${label}</figcaption>
      ${picture.href
        ? html`<${ZoomedFrame} picture=${picture} label=${label} ...${rest} />`
        : html`<p>${problem || picture.error || "Loading…"}</p>`}
    </figure>
  `;
}
