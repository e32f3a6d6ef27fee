// Reads PEM files.

/** Each certificate in one spelling. All else is left out, as the same file may hold a private key. */
export const certificatesIn = (pem: string): string[] =>
  pem
    .replaceAll("\r", "")
    .match(/-----BEGIN CERTIFICATE-----\n[\w+/=\s]+-----END CERTIFICATE-----/g)
    ?.map((block) => `${block}\n`) ?? [];
