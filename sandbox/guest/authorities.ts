// Adds the user's certificate authorities to the ones that the image trusts.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { certificatesIn } from "../../common/certificates.ts";
import { editAsOwn, hashOf, read } from "./own-edits.ts";
import { CA_BUNDLE } from "./protocol.ts";
import { noteOwn } from "./system.ts";

/** Where update-ca-certificates looks. It writes the bundle afresh whenever a package such as Java calls for that. */
const LOCAL = "/usr/local/share/ca-certificates/glovebox";
/** Where Red Hat's images keep their bundle. */
const OTHER_BUNDLE = "/etc/pki/tls/certs/ca-bundle.crt";

const fileFor = (certificate: string): string => `${LOCAL}/${hashOf(certificate)}.crt`;

export function trust(certificates: string[]): void {
  if (!certificates.length) return;
  const bundle = read(CA_BUNDLE) ?? read(OTHER_BUNDLE) ?? "";
  const missing = [...new Set(certificates).difference(new Set(certificatesIn(bundle)))];
  if (missing.length) {
    for (const folder of [LOCAL, dirname(CA_BUNDLE)]) mkdirSync(folder, { recursive: true });
    for (const certificate of missing) writeFileSync(fileFor(certificate), certificate);
  }
  noteOwn(certificates.map(fileFor));
  editAsOwn(CA_BUNDLE, missing.length ? `${bundle}\n${missing.join("")}` : undefined);
}
