// Polls the scripts that `gdlab report --watch` rewrites. Each calls one `on...` function below.

const POLL_INTERVAL_MS = 400;
const HEARTBEAT_TIMEOUT_MS = 4000;
const renderedSections = {}; // HTML by element id.
let currentVersion = document.body.dataset.version;
let lastHeartbeat;
let lastHeartbeatTime = Date.now();

function loadScript(filename, onFinish) {
  const script = document.createElement("script");
  script.src = `${filename}?${Date.now()}`;
  script.onload = script.onerror = () => {
    script.remove();
    onFinish?.();
  };
  document.head.append(script);
}

// heartbeat.js remains after the watcher is killed, so only a changed value proves that it runs.
function onHeartbeat(heartbeat) {
  if (lastHeartbeat !== undefined && heartbeat !== lastHeartbeat) {
    lastHeartbeatTime = Date.now();
    setLiveIndicator("right", "● live");
  }
  lastHeartbeat = heartbeat;
}

function checkHeartbeatTimeout() {
  const hasTimedOut = Date.now() - lastHeartbeatTime > HEARTBEAT_TIMEOUT_MS;
  if (hasTimedOut) setLiveIndicator("not_graded", "○ not updating");
}

function setLiveIndicator(className, text) {
  const indicator = document.getElementById("live-indicator");
  indicator.className = `pill ${className}`;
  indicator.textContent = text;
}

function onVersion(version) {
  if (version !== currentVersion) loadScript("sections.js");
}

function onSections([version, sections]) {
  if (version === currentVersion) return;
  currentVersion = version;
  // Scroll anchoring: keep the topmost visible section at the same viewport offset.
  const anchor = [...document.querySelectorAll("section")].find(
    (section) => section.getBoundingClientRect().bottom > 100,
  );
  const previousTop = anchor.getBoundingClientRect().top;
  for (const [id, html] of Object.entries(sections)) {
    if (renderedSections[id] !== html) replaceSection(document.getElementById(id), html);
    renderedSections[id] = html;
  }
  scrollBy(0, anchor.getBoundingClientRect().top - previousTop);
}

/** Set the content of `section`, preserving the open and scroll state of `[data-key]` elements. */
function replaceSection(section, html) {
  const listKeyedElements = () => [...section.querySelectorAll("[data-key]")];
  const states = new Map(
    listKeyedElements().map((node) => [
      node.dataset.key,
      [node.open, node.scrollLeft, node.scrollTop],
    ]),
  );
  section.innerHTML = html;
  for (const node of listKeyedElements().filter((node) => states.has(node.dataset.key))) {
    [node.open, node.scrollLeft, node.scrollTop] = states.get(node.dataset.key);
  }
}

document.documentElement.style.overflowAnchor = "none";
setInterval(() => {
  loadScript("version.js");
  loadScript("heartbeat.js", checkHeartbeatTimeout);
}, POLL_INTERVAL_MS);
