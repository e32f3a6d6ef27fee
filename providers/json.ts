// Reads JSON from an endpoint, where any field may be missing or of another type.

export type Json = Record<string, unknown>;

export const object = (value: unknown): Json => (value && typeof value === "object" ? (value as Json) : {});
export const objects = (value: unknown): Json[] => (Array.isArray(value) ? value.map(object) : []);
export const text = (value: unknown): string => (typeof value === "string" ? value : "");
export const number = (value: unknown): number => (typeof value === "number" && value > 0 ? value : 0);

export function isJsonObject(json: string): boolean {
  try {
    return json.trimStart().startsWith("{") && !!JSON.parse(json);
  } catch {
    return false;
  }
}
