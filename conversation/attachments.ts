// The parts of a message from the user: texts and images.
import { type ImageError, toImage } from "../common/image.ts";
import type { Image, Message } from "../common/message.ts";

export type Attachment = string | Image;

/** For bytes that are not text. */
export function attachBinary(name: string, bytes: Buffer, refuse: (why: string) => void): Promise<Image[]> {
  return toImage(name, bytes).then(
    (image) => [image],
    (error: ImageError) => {
      refuse(error.isPicture ? error.message : "it is not UTF-8 text or a picture");
      return [];
    },
  );
}

/** The text names each image, in their order, so that the model can tell them apart. */
export function userMessage(parts: Attachment[], redact: (text: string) => string): Message {
  const images = parts.filter((part) => typeof part !== "string");
  const texts = parts.map((part) => (typeof part === "string" ? part : `<image name=${JSON.stringify(part.name)}/>`));
  return { role: "user", content: redact(texts.join("\n\n")), ...(images.length > 0 && { images }) };
}
