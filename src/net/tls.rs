//! TLS settings for a client: which servers it trusts, and which certificate it presents.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, InconsistentKeys, RootCertStore,
    SignatureScheme,
};

use crate::model::inert;

/// Which checks the server's certificate must pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checks {
    Nothing,
    Issuer,
    #[default]
    IssuerAndName,
}

#[derive(Clone, Default)]
pub struct Tls {
    /// A PEM file of the certificates to trust. The default is the system's, or those of `SSL_CERT_FILE` or
    /// `SSL_CERT_DIR`.
    pub roots: Option<PathBuf>,
    /// The files of the client's certificate and of its key, in PEM.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub checks: Checks,
}

fn unreadable(path: &Path, what: &str, cause: impl Display) -> io::Error {
    let name = inert(&path.to_string_lossy());
    io::Error::other(format!(
        "cannot read {what} from {name}: {cause}; give a file in PEM, without a passphrase"
    ))
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    match all.map_err(|error| unreadable(path, "a certificate", error))? {
        all if all.is_empty() => Err(unreadable(path, "a certificate", "it has none")),
        all => Ok(all),
    }
}

impl Tls {
    /// Builds the configuration. It reads the files on each call, so the next connection uses a renewed certificate.
    pub fn config(&self) -> io::Result<ClientConfig> {
        let trusted = match &self.roots {
            Some(path) => certificates(path)?,
            None => {
                let found = rustls_native_certs::load_native_certs();
                let is_needed = found.certs.is_empty() && self.checks != Checks::Nothing;
                if is_needed && let Some(error) = found.errors.first() {
                    return Err(io::Error::other(format!(
                        "cannot read the trusted certificates: {error}; check SSL_CERT_FILE"
                    )));
                }
                found.certs
            }
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        #[expect(
            deprecated,
            reason = "its successor, aws-lc, needs more than a C compiler to build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let (algorithms, keys) =
            (provider.signature_verification_algorithms, provider.key_provider);
        let verifier = Arc::new(Verifier { roots, trusted, algorithms, checks: self.checks });
        let builder = ClientConfig::builder_with_provider(provider.into());
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        let Some((certificate, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let chain = certificates(certificate)?;
        let bad_key = |cause: &dyn Display| unreadable(key, "a key", cause);
        let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| bad_key(&error))?;
        let signer = keys.load_private_key(secret).map_err(|error| bad_key(&error))?;
        let identity = CertifiedKey::new(chain, signer);
        // Only a mismatch is refused. Any other error means that `rustls` cannot parse the certificate, as with X.509
        // version 1, and the server may still accept it.
        if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            let name = inert(&certificate.to_string_lossy());
            return Err(io::Error::other(format!(
                "{name} has another key; give the key that belongs to it"
            )));
        }
        Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
    }
}

/// Verifies a server as `rustls` does, as far as `checks` asks. There are two exceptions for a certificate that is
/// itself among the trusted ones. It may be marked as an authority, as `openssl req -x509` marks it, and it may name no
/// server.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
    checks: Checks,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        issuers: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.checks == Checks::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let (parsed, is_trusted) = (ParsedCertificate::try_from(own)?, self.trusted.contains(own));
        let (roots, algorithms) = (&self.roots, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, issuers, now, algorithms) {
            // This does not admit an expired certificate: `rustls` reports a wrong date before the mark of an
            // authority.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if is_trusted => {}
            outcome => outcome?,
        }
        match verify_server_name(&parsed, name) {
            _ if self.checks == Checks::Issuer => {}
            // The user trusts this exact certificate, and it has no server name to compare.
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                presented,
                ..
            })) if is_trusted && presented.is_empty() => {}
            outcome => outcome?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Appends advice to the error text `cause`, if the error is about a certificate.
pub fn with_advice(cause: String) -> String {
    let refusals = ["CertificateRequired", "UnknownCA", "BadCertificate", "HandshakeFailure"];
    let advice = if cause.contains("alert") && refusals.iter().any(|alert| cause.contains(alert)) {
        "; if the server wants a client certificate, give one that it trusts with --cert and --key"
    } else if cause.contains("UnsupportedCertVersion") {
        "; the server's certificate is of X.509 version 1, so issue it again with a subjectAltName, as `openssl x509 -extfile` adds"
    } else if cause.contains("not valid for name") {
        "; use a name that the certificate has"
    } else if cause.contains("invalid peer certificate") {
        "; if you trust the certificate's issuer, name a file with the issuer's own in SSL_CERT_FILE"
    } else {
        ""
    };
    cause + advice
}
