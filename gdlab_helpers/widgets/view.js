// Displays each frame from the kernel, and sends pointer and keyboard input to the kernel.
// Each message triggers a "busy" and an "idle" status message, so send as few as possible.
const ARROW_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MIN_WIDE_LAYOUT_WIDTH = 570; // Below this many pixels, scaled text would be too small.

function createClickTarget(model, name) {
  const target = document.createElement("div");
  Object.assign(target, { className: "gdlab-target", tabIndex: 0, role: "application" });
  target.ariaLabel = `Click, or use the arrow keys, to set the ${name}`;
  target.dataset.target = name;
  // Throttle a drag to one message per frame, with the most recent position.
  let isAwaitingFrame = false, pendingPosition;
  function sendPosition(position, fromKeyboard = false) {
    [isAwaitingFrame, pendingPosition] = [true, undefined];
    model.send({ target: name, position, from_keyboard: fromKeyboard });
  }
  model.on("change:frame", () => (pendingPosition ? sendPosition(pendingPosition) : (isAwaitingFrame = false)));
  function getPosition(event) {
    const box = target.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  }
  target.onpointerdown = (event) => {
    if (event.button !== 0) return;
    target.setPointerCapture(event.pointerId);
    sendPosition(getPosition(event));
  };
  target.onpointermove = (event) => {
    if (!target.hasPointerCapture(event.pointerId)) return;
    pendingPosition = getPosition(event);
    if (!isAwaitingFrame) sendPosition(pendingPosition);
  };
  target.onkeydown = (event) => {
    if (!ARROW_KEYS[event.key]) return;
    event.preventDefault();
    target.position = target.position.map((value, axis) => value + 0.02 * ARROW_KEYS[event.key][axis]);
    sendPosition(target.position, true);
  };
  return target;
}

// Route unmodified keys to the focused control. JupyterLab keeps Ctrl+S, Shift+Enter, Escape, etc.
function suppressShortcuts(addListener) {
  addListener("keydown", ({ target, key, ctrlKey, metaKey, altKey, shiftKey }) => {
    const isCommand = ctrlKey || metaKey || altKey || key === "Escape" || (shiftKey && key === "Enter");
    target.toggleAttribute("data-lm-suppress-shortcuts", !isCommand);
  });
}

// The readout of a SelectionSlider is editable, but ipywidgets ignores edits. Send them to the kernel.
function forwardTypedValues(model, addListener) {
  let originalText; // The readout's text before the edit.
  const findSlider = ({ target }) => target.matches(".widget-readout") && target.closest(".gdlab-selector");
  function submitText(event) {
    const slider = findSlider(event);
    if (!slider || originalText === undefined) return;
    const index = [...slider.parentNode.children].indexOf(slider);
    model.send({ typed_text: event.target.textContent, control_index: index });
    [event.target.textContent, originalText] = [originalText, undefined];
  }
  addListener("beforeinput", (event) => {
    if (findSlider(event)) originalText ??= event.target.textContent;
  });
  addListener("keydown", (event) => {
    if (event.key !== "Enter" || !findSlider(event)) return;
    event.preventDefault();
    submitText(event);
  });
  addListener("focusout", submitText);
}

// Jupyter Server buffers a frame until its "busy" message is acknowledged, and in a fast exchange
// the client's TCP stack delays that ACK by 40 ms. If a frame is late during a drag, send a no-op
// message, which includes the ACK.
function avoidDelayedAck(model, addListener) {
  let timer, lastFrameTime = -Infinity;
  model.on("change:frame", () => ([timer, lastFrameTime] = [clearTimeout(timer), performance.now()]));
  function scheduleNoop(event) {
    if (event.buttons === 0 || event.timeStamp - lastFrameTime > 40) return;
    timer ??= setTimeout(() => model.send({ noop: true }), 15);
  }
  addListener("keydown", scheduleNoop);
  addListener("pointermove", scheduleNoop);
}

function observeWidth(model, el) {
  const observer = new ResizeObserver(([{ contentRect: { width } }]) => {
    // Round to 20 pixels, so that resizing the window requests few frames.
    const columnWidth = width < MIN_WIDE_LAYOUT_WIDTH ? Math.max(260, 20 * Math.floor(width / 20)) : 0;
    if (width && !el.dataset.disconnected && columnWidth !== model.get("frame").column_width) {
      model.send({ column_width: columnWidth });
    }
  });
  observer.observe(el);
  return () => observer.disconnect();
}

// When the kernel restarts or shuts down, disable the controls and display a notice.
function observeKernel(model, el) {
  function disableControls() {
    if (el.dataset.disconnected) return;
    el.dataset.disconnected = "true";
    el.insertAdjacentHTML("afterbegin", `<p class="gdlab-kernel-notice" role="status">The kernel that drew
      this figure has stopped. Run the notebook's first cell and your answers, then run this cell again.</p>`);
    for (const element of [el.previousSibling, ...el.querySelectorAll(".gdlab-target")]) {
      if (element) element.inert = true;
    }
  }
  const checkConnection = () => el.closest(".jupyter-widgets-disconnected") && disableControls();
  model.on("comm_live_update", () => setTimeout(checkConnection));
  setTimeout(checkConnection);
  const kernel = model.widget_manager?.kernel; // Defined only in JupyterLab and Notebook.
  kernel?.disposed?.connect(disableControls);
  return () => kernel?.disposed?.disconnect(disableControls);
}

function render({ model, el }) {
  el.classList.add("gdlab-view");
  el.innerHTML = `<div class="gdlab-figure"><div></div></div><div class="gdlab-player">
    <button class="jupyter-button">Play</button>
    <input type="range" min="0" aria-label="Iterate shown"><output></output></div>`;
  const [figure, player] = el.children;
  const svgContainer = figure.firstChild;
  const [button, scrubber, readout] = player.children;
  const targets = new Map();
  let tracks = [], timeline, timer;

  function updateScrubber(tick) {
    scrubber.value = tick;
    readout.textContent = `${timeline.unit} ${+(tick * timeline.units_per_tick).toFixed(1)}`;
  }
  function seekToTick(tick) {
    updateScrubber(tick);
    for (const track of tracks) {
      const { path } = track;
      track.commands ??= path.getAttribute("d").split(" ");
      const visibleCommands = track.commands.slice(0, tick + 1);
      path.setAttribute("d", visibleCommands.join(" "));
      if (!track.marker) {
        track.marker = path.cloneNode();
        track.marker.setAttribute("class", "dots current-point");
        track.marker.removeAttribute("data-name");
        path.after(track.marker);
      }
      track.marker.setAttribute("d", visibleCommands.at(-1).replace(/^.([^h]*).*/, "M$1h0"));
    }
  }
  function pausePlayback() {
    timer = clearInterval(timer);
    button.textContent = "Play";
  }
  function advancePlayback() {
    if (+scrubber.value < timeline.tick_count) seekToTick(+scrubber.value + 1);
    else pausePlayback();
  }
  button.onclick = () => {
    if (timer) return pausePlayback();
    if (+scrubber.value === timeline.tick_count) seekToTick(0);
    button.textContent = "Pause";
    timer = setInterval(advancePlayback, 7000 / timeline.tick_count);
  };
  scrubber.oninput = () => {
    pausePlayback();
    seekToTick(+scrubber.value);
  };

  function displayFrame() {
    const frame = model.get("frame");
    pausePlayback();
    svgContainer.innerHTML = frame.svg;
    tracks = [...svgContainer.querySelectorAll("[data-animated]")].map((path) => ({ path }));
    timeline = frame.timeline;
    player.style.display = timeline ? "" : "none";
    if (timeline) updateScrubber((scrubber.max = timeline.tick_count));
    for (const [name, { style, position }] of Object.entries(frame.targets)) {
      if (!targets.has(name)) targets.set(name, figure.appendChild(createClickTarget(model, name)));
      Object.assign(targets.get(name).style, style);
      targets.get(name).position = position;
    }
    for (const [name, target] of targets) target.hidden = !frame.targets[name];
    el.dataset.frame = frame.number;
    el.toggleAttribute("data-unfinished", frame.is_incomplete);
    if (frame.is_incomplete) model.send({ displayed_frame: frame.number });
  }
  model.on("change:frame", displayFrame);
  displayFrame();

  // Capture events in the entire explorer, including its controls, before JupyterLab handles them.
  const abortController = new AbortController();
  function addListener(type, handler) {
    const isInExplorer = ({ target }) => el.closest(".gdlab-explorer")?.contains(target);
    const options = { capture: true, signal: abortController.signal };
    window.addEventListener(type, (event) => isInExplorer(event) && handler(event), options);
  }
  suppressShortcuts(addListener);
  avoidDelayedAck(model, addListener);
  forwardTypedValues(model, addListener);
  const cleanups = [pausePlayback, () => abortController.abort(), observeWidth(model, el), observeKernel(model, el)];
  return () => cleanups.forEach((cleanup) => cleanup());
}

export default { render };
