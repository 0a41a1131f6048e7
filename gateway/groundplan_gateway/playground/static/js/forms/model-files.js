// The MJCF files that the user has opened, as `[path, text]` pairs. They are identified by their file names.

const INCLUDED_PATH = /<include\s+file\s*=\s*["']([^"']+)["']/g;

const getFileName = (path) => path.split(/[\\/]/).at(-1);
const hasSameName = (path, otherPath) => getFileName(path) === getFileName(otherPath);
const includesFile = (text, [path]) =>
  Array.from(text.matchAll(INCLUDED_PATH)).some(([, includedPath]) => hasSameName(path, includedPath));

/** Return `files` followed by `newFiles`, which replace those with the same name. */
export const mergeModelFiles = (files, newFiles) => [
  ...files.filter(([path]) => !newFiles.some(([newPath]) => hasSameName(path, newPath))),
  ...newFiles,
];

/** Return the text of the file at `path` in `files`, or undefined. */
export const findFileText = (files, path) => files.find(([otherPath]) => hasSameName(path, otherPath))?.[1];

/** Return the text of the latest of `files` that no other one includes, or undefined. */
export const findRootText = (files) =>
  files.findLast((file) => !files.some(([, text]) => includesFile(text, file)))?.[1];

/** Return those of `files` that `modelText` includes, directly or indirectly. */
export function findIncludedFiles(files, modelText) {
  const includedFiles = new Set(files.filter((file) => includesFile(modelText, file)));
  for (const [, text] of includedFiles)
    for (const file of files) if (includesFile(text, file)) includedFiles.add(file);
  return [...includedFiles];
}
