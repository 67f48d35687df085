import { call, hasToken, rememberToken } from "../api.js";
import { html, useState } from "../libraries/preact.js";

export function LoginScreen() {
  const [problem, setProblem] = useState(hasToken() ? "The token that this browser had is no longer right" : "");
  async function submit(event) {
    event.preventDefault();
    rememberToken(event.target.token.value);
    event.target.reset();
    setProblem("");
    // With the right token, the page's own next question takes this screen away.
    await call("live").catch((error) => setProblem(error.status === 401 ? "That token is wrong" : error.message));
  }
  return html`
    <main>
      <h1>edged</h1>
      <form class="login" onSubmit=${submit}>
        <label>This line needs its token <input name="token" type="password" required autocomplete="current-password" /></label>
        <button>Open</button>
      </form>
      <p role="alert" class=${problem && "trouble"}>${problem}</p>
    </main>
  `;
}
