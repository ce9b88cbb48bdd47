// Keeps each [data-live] element like the server's. Nodes are changed in place, so focus,
// scroll, selections, typed text and open sections survive.

const POLL_MS = 1000;
const SLOWEST_MS = 10000;
const RENEWAL_MS = 60000;
let pending = null;
let timer = null;
let version = document.body.dataset.version;

function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patchChildren(node, fresh);
}

// A child with an id is matched by it, and any other by its place.
function patchChildren(node, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const named = new Map();
  for (const child of [...node.children].filter((child) => child.id)) {
    if (wanted.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let next = node.firstChild;
  for (const child of [...fresh.childNodes]) {
    const alike = next && !next.id && next.nodeName === child.nodeName;
    const match = child.id ? named.get(child.id) : alike ? next : null;
    if (!match) {
      node.insertBefore(child, next);
      continue;
    }
    while (next && next !== match) next = discard(next);
    if (next) next = next.nextSibling;
    else node.append(match);
    patch(match, child);
  }
  while (next) next = discard(next);
}

function discard(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

function show(page) {
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const node = document.getElementById(fresh.id);
    if (node) patch(node, fresh);
  }
  showCount(page.title || document.title.replace(/^\(\d+\) /, ""));
}

function showCount(title) {
  const count = Number(document.getElementById("waiting").dataset.count);
  document.title = count ? `(${count}) ${title}` : title;
}

// Loading a page signs in again. Tabs share the session, so one of them does it for all.
function renewSignIn() {
  if (Date.now() - localStorage.getItem("renewed") < RENEWAL_MS) return;
  localStorage.setItem("renewed", Date.now());
  location.reload();
}

// XMLHttpRequest parses a page without any of the HTML sinks that the policy forbids.
export function poll() {
  clearTimeout(timer);
  pending?.abort();
  const request = (pending = new XMLHttpRequest());
  request.open("GET", document.body.dataset.poll || location.href);
  request.responseType = "document";
  if (version) request.setRequestHeader("If-None-Match", version);
  const sent = performance.now();
  request.onload = request.onerror = () => {
    // A page that is slow to make is asked for less often.
    const pause = Math.min(Math.max(POLL_MS, 3 * (performance.now() - sent)), SLOWEST_MS);
    timer = setTimeout(poll, document.hidden ? SLOWEST_MS : pause);
    document.getElementById("offline").hidden = [200, 304].includes(request.status);
    if (request.status === 401) renewSignIn();
    if (request.status !== 200) return;
    version = request.getResponseHeader("ETag");
    show(request.response);
  };
  request.send();
  return new Promise((resolve) => (request.onloadend = resolve));
}

// The address names the open sections. The server fills only those, and a reload keeps them.
function onToggle({ target }) {
  const address = new URL(location.href);
  const names = new Set(address.searchParams.getAll("open"));
  if (!target.matches("[data-lazy]") || names.has(target.id) === target.open) return;
  if (target.open) names.add(target.id);
  else names.delete(target.id);
  address.searchParams.delete("open");
  for (const name of names) address.searchParams.append("open", name);
  history.replaceState(null, "", address);
  if (target.open) poll();
}

document.addEventListener("toggle", onToggle, true);
document.addEventListener("visibilitychange", () => document.hidden || poll());
showCount(document.title);
timer = setTimeout(poll, POLL_MS);
