// Requests. The token is kept only in memory, so no other page at this address can read it.

class Refusal extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

const TOO_LARGE = "This is more than the server takes at once. Use a smaller picture, or less text.";
let token = "";

// A header holds bytes, so the token goes as its UTF-8, with a character for each byte.
const asHeader = text => String.fromCharCode(...new TextEncoder().encode(text));

// The JSON that a route answers. Routes lie under the page's own address, with or without its last slash.
async function call(route, signal, body) {
  const address = location.origin + location.pathname.replace(/\/?$/, "/") + route;
  const headers = token ? {Authorization: `Bearer ${asHeader(token)}`} : {};
  if (body) headers["Content-Type"] = "application/json";
  const request = {method: body ? "POST" : "GET", headers, body, signal, cache: "no-store"};
  const response = await fetch(address, request).catch(() => null);
  if (!response) throw new Refusal("The server did not answer. What you typed is kept, so try again.");
  const content = await response.json().catch(() => null);  // a proxy's errors are no JSON
  if (response.ok && content) return content;
  if (response.status === 413) throw new Refusal(TOO_LARGE, 413);
  throw new Refusal(`The server could not answer (status ${response.status}). Try again.`, response.status);
}
