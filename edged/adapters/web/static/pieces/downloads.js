// The marked frames as zip files: one for each product, because each trains its own model.

import { call } from "../api.js";
import { html, useState } from "../libraries/preact.js";
import { useAnswer } from "../loading.js";
import { counted } from "../words.js";
import { Button } from "./button.js";

const DOWNLOAD_TIMEOUT_MS = 30 * 60_000;
// A browser may read the file some time after the click.
const KEEP_FILE_MS = 60_000;

export function Downloads() {
  const { data, error } = useAnswer("reviewed", { everyMs: 10_000 });
  const products = Object.entries(data ?? {});
  const nothing = data ? "No part has been marked yet." : (error?.message ?? "Looking…");
  const use = html`Name the zip after the product's own pictures: <code>edged train PICTURES FILE.zip -o NEW.edged</code>`;
  return html`
    <div class="downloads">
      <p>${products.length ? use : nothing}</p>
      ${products.map(([product, count]) => html`<${Product} key=${product} product=${product} count=${count} />`)}
    </div>
  `;
}

function Product({ product, count }) {
  const [{ isBusy, problem }, setState] = useState({});
  async function download() {
    setState({ isBusy: true });
    try {
      const path = product.split("/").map(encodeURIComponent).join("/");
      const href = URL.createObjectURL(await call(`reviewed/${path}.zip`, { read: "blob", timeoutMs: DOWNLOAD_TIMEOUT_MS }));
      Object.assign(document.createElement("a"), { href, download: `${product.replace("/", "-")}-marked.zip` }).click();
      setTimeout(() => URL.revokeObjectURL(href), KEEP_FILE_MS);
      setState({});
    } catch (error) {
      setState({ problem: error.message });
    }
  }
  return html`
    <p>
      <${Button} isOff=${isBusy} onClick=${download}>${product}: ${counted(count, "frame")}<//>
      <span role="status"> ${isBusy ? "Downloading…" : problem && `✖ Not downloaded. ${problem}`}</span>
    </p>
  `;
}
