// The Camera tab: visual question answering.

import { getElement, setChildren, createElement, splitLines } from "../dom.js";
import { createIcon } from "../icons.js";
import { ApiError, sendRequest } from "../api-client.js";
import { createImageCanvas, showVisionAnswer } from "../views/vision-answer.js";
import { createExampleFrame } from "./images.js";

const NO_MODEL_ERROR = {
  code: "no_vision",
  detail: "Install the extra, and start the service in one of these ways.",
  commands: [
    "pip install 'groundplan[cpu,vision]'",
    "groundplan serve --profile cpu",
    "groundplan serve --model-url URL --model NAME",
  ],
};

/** Return the tab's controller. */
export function createCameraTab({ runJob }) {
  const [thumbnailList, type] = ["frames", "answer-type"].map(getElement);
  let images = [createExampleFrame()];
  let hasModel = false;

  function setImages(newImages, focusSelector) {
    images = newImages;
    setChildren(thumbnailList, images.map(createThumbnail));
    if (!focusSelector) return;
    (thumbnailList.querySelector(focusSelector) ?? getElement("question")).focus();
    runJob();
  }

  function createThumbnail(image, index) {
    const toggleDepth = ({ target }) => {
      for (const other of images) other.isDepth = other === image && target.checked;
      setImages(images, `li:nth-child(${index + 1}) input`);
    };
    const removeImage = () => setImages(images.toSpliced(index, 1), "button");
    const checkboxAttributes = {
      type: "checkbox",
      checked: !!image.isDepth,
      "aria-label": `${image.name} is depth`,
    };
    return createElement(
      "li",
      { title: image.name },
      createImageCanvas(image),
      createElement(
        "button",
        { type: "button", "aria-label": `Remove ${image.name}`, onclick: removeImage },
        createIcon("cross"),
      ),
      createElement(
        "label",
        { class: "checkbox" },
        createElement("input", { ...checkboxAttributes, onchange: toggleDepth }),
        "Depth",
      ),
    );
  }

  for (const event of ["change", "restore"])
    type.addEventListener(event, () => (getElement("choices").hidden = type.value !== "choice"));
  setImages(images);

  return {
    getSubmitLabel: () => "Ask",

    async prepare(signal) {
      hasModel ||= (await sendRequest({ path: "playground/capabilities" }, signal)).data.vision;
    },

    loadFile({ image }) {
      const isKept = (other) => !(image.isDepth ? other.isDepth : other.isExample);
      setImages([...images.filter(isKept), image]);
    },

    createJob(isSubmitted) {
      const frames = images.filter(({ isDepth }) => !isDepth);
      const depth = images.find(({ isDepth }) => isDepth);
      const baseJob = { planTitle: "Answer", render: (result) => showVisionAnswer(result, frames, depth) };
      const question = getElement("question").value.trim();
      if (!frames.length) return { ...baseJob, hint: "Drop, paste or open a frame." };
      if (!question) return { ...baseJob, hint: "Ask something about the frame." };
      if (!hasModel) return { ...baseJob, error: new ApiError(NO_MODEL_ERROR) };
      if (!isSubmitted)
        return { ...baseJob, hint: "Press Ask to send the frames and the question to the model." };
      const body = {
        question,
        task: getElement("camera-task").value.trim() || undefined,
        type: type.value || undefined,
        choices: type.value === "choice" ? splitLines(getElement("choices").value) : undefined,
        frames: frames.map(({ url }) => url),
        depth: depth?.url,
      };
      const execute = async (request, signal) => {
        const response = await sendRequest(request, signal);
        const { data } = response;
        return { responses: [response], stages: { ask: data }, verdict: data.verdict, visionAnswer: data };
      };
      return { ...baseJob, request: { path: "v1/ask", body }, execute };
    },
  };
}
