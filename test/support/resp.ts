/** Where the RESP value at `start` ends. For one that is not whole yet, that is some place past the end of `bytes`. */
function endOf(bytes: Buffer, start: number, onString?: (text: Buffer) => void): number {
  let at = start;
  for (let left = 1; left > 0; left--) {
    const lineEnd = bytes.indexOf("\r\n", at);
    if (lineEnd < 0) return Math.max(at, bytes.length) + 1;
    const [type, size] = [String.fromCharCode(bytes[at]), Number(bytes.toString("latin1", at + 1, lineEnd))];
    at = lineEnd + 2;
    if ("*~>%".includes(type) && size > 0) left += type === "%" ? 2 * size : size;
    if ("$=!".includes(type) && size >= 0) {
      onString?.(bytes.subarray(at, at + size));
      at += size + 2;
    }
  }
  return at;
}

/** A listener for a socket's data, which calls `onFrame` with each whole request or reply. */
export function framesOf(onFrame: (frame: Buffer) => void): (chunk: Buffer) => void {
  let [chunks, length, needed] = [[] as Buffer[], 0, 1];
  return (chunk) => {
    chunks.push(chunk);
    length += chunk.length;
    if (length < needed) return;
    let bytes = Buffer.concat(chunks);
    while ((needed = endOf(bytes, 0)) <= bytes.length) {
      onFrame(bytes.subarray(0, needed));
      bytes = bytes.subarray(needed);
    }
    [chunks, length] = [[bytes], bytes.length];
  };
}

/** The bulk strings in a frame, in order. */
export function stringsOf(frame: Buffer): Buffer[] {
  const strings: Buffer[] = [];
  endOf(frame, 0, (text) => strings.push(text));
  return strings;
}
