// Asks an endpoint how many tokens the model can take.
import type { Endpoint } from "../config/providers.ts";
import { type Json, number, object, objects } from "./json.ts";

/** For a model whose endpoint does not say. */
export const USUAL_WINDOW = 128_000;

type Get = (path: string) => Promise<unknown>;

/** Ollama loads a model with a window of its own choosing, which is often far smaller than the model allows. */
async function ollamaWindow(get: Get, { baseUrl, model, contextWindow = 0 }: Endpoint): Promise<number | undefined> {
  const url = new URL(baseUrl);
  // A model in Ollama's cloud is not cut down, so nothing speaks against a larger window from the user.
  const uncut = Math.max(USUAL_WINDOW, contextWindow);
  if (/[:-]cloud$/.test(model) || url.host === "ollama.com") return uncut;
  url.pathname = url.pathname.replace(/(\/v1)?\/?$/, "/api/ps");
  const { models } = object(await get(url.href));
  const names = [model, `${model}:latest`].map((name) => name.toLowerCase());
  const loaded = objects(models).find(({ name }) => names.includes(String(name).toLowerCase()));
  // A model that answers without being loaded must run on another machine.
  if (Array.isArray(models) && !loaded) return uncut;
  return number(loaded?.context_length) || undefined;
}

const windowOf = (listed: Json): number | undefined =>
  Number(listed.context_length ?? listed.max_model_len ?? listed.max_input_tokens ?? object(listed.meta).n_ctx) ||
  undefined;

export async function lookUpWindow(get: Get, endpoint: Endpoint): Promise<number | undefined> {
  const { provider, model } = endpoint;
  const tryGet: Get = (path) => get(path).catch(() => undefined);
  if (provider === "ollama") return ollamaWindow(tryGet, endpoint);
  const { data, models } = object(await tryGet(provider === "openrouter" ? `/model/${model}` : "/models"));
  const listed = objects([data ?? models ?? []].flat());
  return windowOf((listed.length === 1 ? listed[0] : listed.find(({ id, name }) => (id ?? name) === model)) ?? {});
}
