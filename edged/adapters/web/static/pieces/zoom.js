// Zooming and panning a frame by wheel, drag and pinch.
// A zoom is { scale, x, y }: how many times the whole frame's size, and the centre as shares of its width and height.
// Two frames that are given the same zoom move together.

import { html, useRef } from "../libraries/preact.js";
import { Frame } from "./frame.js";

export const WHOLE = { scale: 1, x: 0.5, y: 0.5 };
// At the deepest zoom, this many of the camera's pixels span the frame's longer side.
const FEWEST_PIXELS = 40;
const WHEEL_STEP = 1.25;

const within = (value, lowest, highest) => Math.min(highest, Math.max(lowest, value));

function limited({ scale, x, y }, picture) {
  scale = within(scale, 1, Math.max(picture.width, picture.height) / FEWEST_PIXELS);
  const margin = 0.5 / scale;
  return { scale, x: within(x, margin, 1 - margin), y: within(y, margin, 1 - margin) };
}

/** The place `around` stays where it is on the screen. */
export function zoomedBy(zoom, factor, picture, around = zoom) {
  const { scale } = limited({ ...zoom, scale: zoom.scale * factor }, picture);
  const nearer = zoom.scale / scale;
  const [x, y] = [around.x + (zoom.x - around.x) * nearer, around.y + (zoom.y - around.y) * nearer];
  return limited({ scale, x, y }, picture);
}

/** Shows the box with as much again on each side. */
export function zoomedTo(box, picture) {
  const scale = Math.min(picture.width / box.width, picture.height / box.height) / 3;
  const [x, y] = [(box.x + box.width / 2) / picture.width, (box.y + box.height / 2) / picture.height];
  return limited({ scale, x, y }, picture);
}

export function ZoomedFrame({ picture, zoom, setZoom, ...rest }) {
  const fingers = useRef(new Map()).current;

  function placeOf(point, svg) {
    const { x, y } = new DOMPoint(point.clientX, point.clientY).matrixTransform(svg.getScreenCTM().inverse());
    return { x: x / picture.width, y: y / picture.height };
  }
  function onWheel(event) {
    event.preventDefault();
    const place = placeOf(event, event.currentTarget);
    setZoom((old) => zoomedBy(old, WHEEL_STEP ** -Math.sign(event.deltaY), picture, place));
  }
  function onPointerDown(event) {
    event.currentTarget.setPointerCapture(event.pointerId);
    fingers.set(event.pointerId, event);
  }
  function onPointerMove(event) {
    const before = fingers.get(event.pointerId);
    if (!before) return;
    fingers.set(event.pointerId, event);
    const other = [...fingers.values()].find((finger) => finger !== event);
    if (other) {
      const gap = (finger) => Math.hypot(finger.clientX - other.clientX, finger.clientY - other.clientY) || 1;
      const place = placeOf(other, event.currentTarget);
      setZoom((old) => zoomedBy(old, gap(event) / gap(before), picture, place));
    } else {
      const [from, to] = [placeOf(before, event.currentTarget), placeOf(event, event.currentTarget)];
      setZoom((old) => limited({ ...old, x: old.x + from.x - to.x, y: old.y + from.y - to.y }, picture));
    }
  }
  const lift = (event) => fingers.delete(event.pointerId);

  const [width, height] = [picture.width / zoom.scale, picture.height / zoom.scale];
  const viewBox = [zoom.x * picture.width - width / 2, zoom.y * picture.height - height / 2, width, height].join(" ");
  const gestures = { onWheel, onPointerDown, onPointerMove, onPointerUp: lift, onPointerCancel: lift };
  return html`<${Frame} picture=${picture} viewBox=${viewBox} ...${gestures} ...${rest} />`;
}
