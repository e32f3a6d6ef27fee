// Asks an endpoint how many tokens the model can take.
import type { ProviderName } from "../config/providers.ts";

interface Listed {
  id?: string;
  name?: string;
  context_length?: number;
  max_model_len?: number;
  meta?: { n_ctx?: number };
}

export async function lookUpWindow(
  get: (url: string) => Promise<unknown>,
  provider: ProviderName,
  baseUrl: string,
  model: string,
): Promise<number | undefined> {
  // Ollama's window is not the model's but the one that it was loaded with.
  const url =
    provider === "ollama"
      ? new URL("../api/ps", `${baseUrl}/`).href
      : provider === "openrouter"
        ? `${baseUrl}/model/${model}`
        : `${baseUrl}/models`;
  const answer = (await get(url).catch(() => undefined)) as { data?: Listed | Listed[]; models?: Listed[] } | undefined;
  const listed = [answer?.data ?? answer?.models ?? []].flat();
  const found =
    listed.length === 1 && provider !== "ollama"
      ? listed[0]
      : listed.find(({ id, name }) => [model, `${model}:latest`].includes(id ?? name ?? ""));
  return Number(found?.context_length ?? found?.max_model_len ?? found?.meta?.n_ctx) || undefined;
}
