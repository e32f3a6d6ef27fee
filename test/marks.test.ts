import { expect, test } from "bun:test";
import { MARK } from "../common/redactor.ts";
import { marksIn } from "../workspace/marks.ts";

test("a redaction mark counts once wherever the file's chunks cut it", () => {
  const seam = 2 ** 18;
  for (let at = seam - MARK.length - 1; at <= seam + 1; at++) {
    const bytes = Buffer.from(`${MARK.padEnd(at)}${MARK}${MARK}`);
    expect(marksIn({ size: bytes.length, open: () => bytes })).toBe(3);
  }
});
