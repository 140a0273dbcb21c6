//! The ciphers that both ends use.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

// rustls deprecates ring for its lack of post-quantum key exchange. The other provider is a large
// C library, which every build would wait for.
#[allow(deprecated)]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
