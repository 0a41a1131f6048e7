// Reads an image as a data URL to send and a bitmap to draw. The CSP forbids data URLs in `img` elements.

const [MAX_MIB, MAX_SIDE_PIXELS] = [8, 1280];
const SIGNATURE = /^(\x89PNG|\xff\xd8\xff|RIFF....WEBP)/s;

const readHeader = async (file) =>
  String.fromCharCode(...new Uint8Array(await file.slice(0, 26).arrayBuffer()));

/** Resolve to whether `file` has an image signature or MIME type. */
export const isImage = (file) =>
  readHeader(file).then(
    (header) => SIGNATURE.test(header) || file.type.startsWith("image/"),
    () => false,
  );

/** Return the `name`, data `url`, preview `bitmap` and `isDepth` of `file`. Throws if it is unusable. */
export async function readImage(file) {
  const header = await readHeader(file);
  if (!SIGNATURE.test(header)) throw new Error("save it as PNG, JPEG or WebP");
  if (file.size > MAX_MIB * 2 ** 20) throw new Error(`the limit is ${MAX_MIB} MiB for one image`);
  const original = await createImageBitmap(file).catch(() => {
    throw new Error("the image is damaged, or far too large");
  });
  const scale = Math.min(1, MAX_SIDE_PIXELS / Math.max(original.width, original.height));
  const bitmap = await createImageBitmap(original, {
    resizeWidth: Math.ceil(original.width * scale),
    resizeHeight: Math.ceil(original.height * scale),
    resizeQuality: "medium",
  });
  original.close();
  const url = await new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.readAsDataURL(file);
  });
  // Depth maps are single-channel 16-bit PNG files.
  return { name: file.name, url, bitmap, isDepth: header.startsWith("\x89PNG") && header.endsWith("\x10\0") };
}

/** Return a generated image of three blocks on a table, in the format of `readImage`. */
export function createExampleFrame() {
  const bitmap = Object.assign(document.createElement("canvas"), { width: 512, height: 384 });
  const context = bitmap.getContext("2d");
  const fillPolygon = (colour, ...corners) => {
    context.fillStyle = colour;
    context.fill(new Path2D(`M${corners.join(" ")}z`));
  };
  fillPolygon("#dde1e6", 0, 0, 512, 0, 512, 384, 0, 384);
  fillPolygon("#c9a577", 56, 130, 456, 130, 512, 350, 0, 350);
  fillPolygon("#94744c", 0, 350, 512, 350, 512, 384, 0, 384);
  for (const [hue, x, y, side] of [
    [130, 236, 140, 52],
    [220, 348, 204, 62],
    [2, 96, 222, 68],
  ]) {
    const [right, bottom, depth] = [x + side, y + side, side / 4];
    fillPolygon(`hsl(${hue} 65% 46%)`, x, y, right, y, right, bottom, x, bottom);
    fillPolygon(`hsl(${hue} 65% 60%)`, x, y, x + depth, y - depth, right + depth, y - depth, right, y);
    fillPolygon(
      `hsl(${hue} 65% 33%)`,
      right,
      y,
      right + depth,
      y - depth,
      right + depth,
      bottom - depth,
      right,
      bottom,
    );
  }
  return { name: "example.png", url: bitmap.toDataURL(), bitmap, isExample: true };
}
