// Buttons and forms. Each calls an operation through the HTTP API, as any other client would.
"use strict";

const getElement = (id) => document.getElementById(id);

// rewriteMessage replaces each operation name in message with the name of its UI control, as the server does for pages.
const rewriteMessage = (message) => message.replace(glossaryToken, (token) => glossary.get(token) ?? token);

function showToast(text, colorClass = "good") {
  const toastElement = Object.assign(document.createElement("p"), { className: `toast ${colorClass}`, textContent: rewriteMessage(text) });
  getElement("toasts").append(toastElement);
  if (colorClass === "good") {
    setTimeout(() => toastElement.remove(), 6000);
  } else {
    toastElement.append(Object.assign(document.createElement("button"), { textContent: "Close", onclick: () => toastElement.remove() }));
  }
}

function requestConfirmation(question, confirmLabel) {
  const dialog = getElement("confirm");
  getElement("confirm-question").textContent = question;
  getElement("confirm-yes").textContent = confirmLabel;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => { dialog.onclose = () => resolve(dialog.returnValue === "yes"); });
}

// sendRequest resolves to the outcome of an operation. It uses XMLHttpRequest, because fetch does not report upload progress.
function sendRequest(method, path, body, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, `/api/v1/${path}`);
    request.responseType = "json";
    request.upload.onprogress = onProgress;
    request.onloadend = () => {
      const response = request.response;
      if (!response) reject(new Error("The server did not respond. Check whether the operation took effect before you retry it."));
      else if (response.error) reject(new Error(response.error.message));
      else if (response.status === "approval_required") reject(new Error(`An operator must approve this first: ${response.question}`));
      else resolve(response);
    };
    request.send(body);
  });
}

const callOperation = (operation, args) => sendRequest("POST", operation, JSON.stringify(args));

// readFormValues returns the fields of form, converted to the JSON types that operations accept.
function readFormValues(form) {
  const values = {};
  for (const field of form.querySelectorAll("[name]")) {
    const isUnchanged = field.type === "checkbox" ? field.checked === field.defaultChecked : field.value === field.defaultValue;
    const shouldOmit = "changesOnly" in form.dataset ? isUnchanged : field.value === "";
    if (shouldOmit) continue;
    if (field.type === "checkbox") values[field.name] = field.checked;
    else if (field.type === "number" || "json" in field.dataset) values[field.name] = Number(field.value);
    else if ("list" in field.dataset) values[field.name] = field.value.split(",").map((name) => name.trim()).filter(Boolean);
    else values[field.name] = field.value;
  }
  return values;
}

// runExclusive runs task unless control is already busy, and shows a toast if it fails.
async function runExclusive(control, task) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    await task();
  } catch (error) {
    showToast(error.message, "bad");
  }
  control.ariaBusy = null;
  scheduleReload(true);
}

async function runOperation(control, label) {
  // Read the arguments before the confirmation dialog opens: a live update may change the page while it is open.
  const { op: operation, ask: confirmation } = control.dataset;
  const args = { ...JSON.parse(control.dataset.args), ...readFormValues(control) };
  if (confirmation && !await requestConfirmation(confirmation, label)) return;
  const { result } = await callOperation(operation, args);
  if (operation === "plate_clear") showToast(`The plate is clear. ${result.printer} ${result.next}.`);
  else if (result?.pending) showToast("The printer has the command, and has yet to carry it out.");
  else showToast(`${label}: done.`);
}

async function clearPlates(form) {
  const plates = [...form.querySelectorAll(":checked")].map((checkbox) => JSON.parse(checkbox.dataset.args));
  if (plates.length === 0) throw new Error("Select the plates that you have emptied, or open one to count its good parts.");
  const names = plates.slice(0, 20).map((plate) => plate.printer).join(", ") + (plates.length > 20 ? ` and ${plates.length - 20} more` : "");
  if (!await requestConfirmation(`Have you emptied ${names}? Prints may start at once. All parts of a finished print count as good.`, "They are clear")) return;
  const failures = [];
  for (const plate of plates) await callOperation("plate_clear", plate).catch((error) => failures.push(error.message));
  if (failures.length > 0) throw new Error(`${failures.length} of ${plates.length} were not cleared. ${failures[0]}`);
  showToast(`Cleared ${names}.`);
}

function setSelectedFiles(files) {
  const selection = new DataTransfer();
  for (const file of files) selection.items.add(file);
  getElement("files").files = selection.files;
  getElement("drop").querySelector("b").textContent = [...selection.files].map((file) => file.name).join(", ") || "Drop files here, or choose";
}

async function addJobs(form) {
  const job = readFormValues(form), files = [...getElement("files").files], uploadStatus = getElement("sending");
  if ((files.length > 0) === Boolean(job.file_id)) throw new Error("Choose either files to upload or a stored file.");
  const submitJob = async (file, name) => {
    const { result } = await callOperation("job_submit", { ...job, file_id: file.file_id, name });
    const plateCount = file.plate_details?.length ?? file.plates ?? 0;
    const queuedMessage = plateCount < 2 ? `Queued ${result.name}.` : `Queued only plate ${result.plate} of the ${plateCount} in ${file.name}. Add each of the others, under More.`;
    showToast(`${queuedMessage} ${result.warning ?? ""}`.trim(), result.warning || (plateCount > 1 && !job.plate) ? "warn" : "good");
  };
  if (job.file_id) await submitJob(await callOperation("file_inspect", { file_id: job.file_id }));
  try {
    for (const [i, file] of files.entries()) {
      const [statusLabel, progressBar] = uploadStatus.children;
      uploadStatus.hidden = false;
      const { result } = await sendRequest("PUT", `files/${encodeURIComponent(file.name)}`, file, ({ loaded, total }) => {
        progressBar.value = loaded / (total || 1);
        statusLabel.textContent = `${loaded < total ? "Uploading" : "Reading"} ${file.name}`;
      });
      await submitJob(result, file.name.slice(0, 200));
      // Deselect the queued file, so that a retry after a later failure does not queue it twice.
      setSelectedFiles(files.slice(i + 1));
    }
  } finally {
    uploadStatus.hidden = true;
  }
  form.reset();
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const { dataset, form } = button;
  // Ignore the second click of a double click, which could activate the element that replaced the button.
  if (dataset.op && event.detail < 2) runExclusive(button, () => runOperation(button, button.textContent));
  if (dataset.step) form.elements.good_parts[dataset.step > 0 ? "stepUp" : "stepDown"]();
  if ("print" in dataset) print();
  if ("selectAll" in dataset) {
    const shouldSelect = form.querySelector("input:not(:checked)") !== null;
    for (const checkbox of form.querySelectorAll("input")) checkbox.checked = shouldSelect;
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  const task = form.dataset.op ? runOperation : "newJob" in form.dataset ? addJobs : "clearPlates" in form.dataset ? clearPlates : null;
  if (!task) return;
  event.preventDefault();
  runExclusive(form, () => task(form, event.submitter.textContent));
});

document.addEventListener("change", ({ target }) => {
  if (target.id === "files") setSelectedFiles(target.files);
  if (target.id === "theme") {
    document.cookie = `printherd_theme=${target.value}; path=/; samesite=lax; max-age=${target.value ? 34560000 : 0}`;
    location.reload();
  }
});

for (const type of getElement("drop") ? ["dragover", "dragleave", "drop"] : []) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") setSelectedFiles(event.dataTransfer.files);
  });
}
