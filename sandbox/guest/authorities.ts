// Adds the user's certificate authorities to the ones that the image trusts.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { certificatesIn } from "../../common/certificates.ts";
import { unlessAbsent } from "../../common/paths.ts";
import { CA_BUNDLE } from "./protocol.ts";

/** Where update-ca-certificates looks. It writes the bundle afresh whenever a package such as Java calls for that. */
const LOCAL = "/usr/local/share/ca-certificates/glovebox";
/** Where Red Hat's images keep their bundle. */
const OTHER_BUNDLE = "/etc/pki/tls/certs/ca-bundle.crt";

export function trust(certificates: string[]): void {
  if (!certificates.length) return;
  const read = (file: string) => unlessAbsent(() => readFileSync(file, "utf8"));
  const bundle = read(CA_BUNDLE) ?? read(OTHER_BUNDLE) ?? "";
  const missing = [...new Set(certificates).difference(new Set(certificatesIn(bundle)))];
  if (!missing.length) return;
  for (const folder of [LOCAL, dirname(CA_BUNDLE)]) mkdirSync(folder, { recursive: true });
  for (const certificate of missing) writeFileSync(`${LOCAL}/${Bun.hash(certificate).toString(16)}.crt`, certificate);
  writeFileSync(CA_BUNDLE, `${bundle}\n${missing.join("")}`);
}
