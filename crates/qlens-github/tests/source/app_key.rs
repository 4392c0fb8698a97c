//! A GitHub App's private key. None is committed, since scanners would take it for a leak.

use rsa::RsaPrivateKey;
use rsa::pkcs1::{EncodeRsaPrivateKey, LineEnding};
use rsa::rand_core::OsRng;

/// In PKCS #1 PEM, as GitHub hands one out.
pub(crate) fn generate() -> String {
    RsaPrivateKey::new(&mut OsRng, 2048).unwrap().to_pkcs1_pem(LineEnding::LF).unwrap().to_string()
}
