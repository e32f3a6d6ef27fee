// Turns a picture's file into an image that every provider takes.
import type { Image } from "./message.ts";
import { errorCode } from "./paths.ts";
import { size } from "./text.ts";

export const IMAGE_LIMITS = {
  /** Of the file that is given. */
  file: 32 * 2 ** 20,
  pixels: 100e6,
  /** Anthropic allows no longer side in a request with many images. */
  side: 2000,
  /** A larger file is compressed, since it is sent again with every step. */
  compact: 2 ** 20,
};

/** The reason why a file cannot be shown. */
export class ImageError extends Error {
  /** Whether it is a picture of some kind at all. */
  isPicture = true;
}

const REASONS: Record<string, string> = {
  ERR_IMAGE_UNKNOWN_FORMAT: "it is not a PNG, JPEG, GIF or WebP picture",
  ERR_IMAGE_FORMAT_UNSUPPORTED: "its format cannot be read here, so convert it to PNG or JPEG",
  ERR_IMAGE_TOO_MANY_PIXELS: `it has over ${IMAGE_LIMITS.pixels / 1e6} megapixels`,
};

/** With seven bits to a pixel, even noise stays within the 5 MB of base64 that Anthropic takes. */
const FEW_COLOURS = { palette: true, colors: 128 };

/** A JPEG would turn what is transparent black. A PNG with a palette has this chunk only if it needs it. */
const isTransparent = async (image: Bun.Image): Promise<boolean> =>
  (await image.resize(16, 16).png(FEW_COLOURS).buffer()).includes("tRNS");

/** By the flags of an extended WebP file. */
const isAnimatedWebp = (bytes: Buffer): boolean =>
  bytes.toString("latin1", 8, 16) === "WEBPVP8X" && !!((bytes[20] ?? 0) & 2);

async function dataUrl(bytes: Buffer): Promise<string> {
  const { file, pixels, side, compact } = IMAGE_LIMITS;
  const open = () => new Bun.Image(bytes, { maxPixels: pixels });
  const { format, width, height } = await open().metadata();
  if (bytes.length > file) throw new ImageError(`it is a picture of over ${size(file)}`);
  const fitted = open().resize(side, side, { fit: "inside", withoutEnlargement: true });
  // This also finds damage, which would fail the request. Every server reads PNG and JPEG, but not all read the rest.
  const encoded = await (format === "jpeg" ? fitted.jpeg() : fitted.png()).bytes();
  // A JPEG is always written anew: that turns it upright, and leaves out where it was taken.
  const fitsAsItIs = format === "png" && Math.max(width, height) <= side && bytes.length <= compact;
  if (format !== "jpeg" && !fitsAsItIs && encoded.length > compact)
    return ((await isTransparent(open())) ? fitted.png(FEW_COLOURS) : fitted.jpeg()).dataurl();
  return `data:image/${format === "jpeg" ? format : "png"};base64,${(fitsAsItIs ? bytes : encoded).toBase64()}`;
}

/** Throws an ImageError. */
export async function toImage(name: string, bytes: Buffer): Promise<Image> {
  try {
    return { name, url: await dataUrl(bytes) };
  } catch (error) {
    if (error instanceof ImageError) throw error;
    const code = isAnimatedWebp(bytes) ? "ERR_IMAGE_FORMAT_UNSUPPORTED" : (errorCode(error) ?? "");
    const isPicture = bytes.length > 0 && code !== "ERR_IMAGE_UNKNOWN_FORMAT";
    const reason = REASONS[isPicture ? code : "ERR_IMAGE_UNKNOWN_FORMAT"] ?? "the picture is damaged";
    throw Object.assign(new ImageError(reason), { isPicture });
  }
}
