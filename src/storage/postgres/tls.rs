//! Sets TLS up as libpq's `sslmode` says, which asks for less than a browser does in all modes but one.
//!
//! PostgreSQL's manual makes a server's certificate its own root, and names the host only in the common
//! name. rustls accepts neither, so those two rules are added here.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, TbsCertificate};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verification {
    None,
    /// The chain is checked only if there is a file of roots.
    ChainIfRoots,
    Chain,
    ChainAndName,
}

/// The three files default to those in `~/.postgresql`.
#[derive(Clone)]
pub struct Tls {
    pub verification: Verification,
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl Tls {
    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            roots: self.roots()?,
            checks_name: self.verification == Verification::ChainAndName,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?.dangerous();
        let builder = builder.with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match file(&self.certificate, "postgresql.crt") {
            None => builder.with_no_client_auth(),
            Some(chain) => {
                let key = file(&self.key, "postgresql.key").ok_or("`sslcert` needs `sslkey`")?;
                let key = PrivateKeyDer::from_pem_file(&key)
                    .map_err(|error| format!("cannot read {}: {error}", key.display()))?;
                let config = builder.with_client_auth_cert(certificates(chain)?, key);
                config.map_err(|error| format!("cannot use `sslcert`: {error}"))?
            }
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// Gives `None` if any certificate will do. The system's roots vouch for anybody's server, so they
    /// count only together with its name.
    fn roots(&self) -> Result<Option<Vec<CertificateDer<'static>>>, String> {
        let is_system = self.roots.as_deref() == Some("system");
        match (self.verification, file(&self.roots, "root.crt").filter(|_| !is_system)) {
            (Verification::None | Verification::ChainIfRoots | Verification::Chain, _)
                if is_system =>
            {
                Err("`sslrootcert=system` needs `sslmode=verify-full`".into())
            }
            (Verification::None, _) | (Verification::ChainIfRoots, None) => Ok(None),
            (_, Some(file)) => certificates(file).map(Some),
            (Verification::Chain, None) => Err("`sslmode=verify-ca` needs `sslrootcert`".into()),
            (Verification::ChainAndName, None) => {
                Ok(Some(rustls_native_certs::load_native_certs().certs))
            }
        }
    }
}

fn file(given: &Option<String>, default: &str) -> Option<PathBuf> {
    let default = || Some(std::env::home_dir()?.join(".postgresql").join(default));
    given.as_ref().map(PathBuf::from).or_else(|| default().filter(|file| file.exists()))
}

fn certificates(file: PathBuf) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = CertificateDer::pem_file_iter(&file).and_then(Iterator::collect);
    all.map_err(|error| format!("cannot read {}: {error}", file.display()))
}

#[derive(Debug)]
struct Verifier {
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

fn decode(certificate: &CertificateDer) -> Result<TbsCertificate, rustls::Error> {
    Ok(Certificate::from_der(certificate)
        .map_err(|_| CertificateError::BadEncoding)?
        .tbs_certificate)
}

/// The common name counts only in a certificate that has no other names.
fn has_common_name(certificate: &TbsCertificate, host: &ServerName) -> bool {
    let mut extensions = certificate.extensions.iter().flatten();
    let parts = certificate.subject.0.iter().flat_map(|part| part.0.iter());
    extensions.all(|extension| extension.extn_id != rfc5280::ID_CE_SUBJECT_ALT_NAME)
        && (parts.filter(|part| part.oid == rfc4519::CN).take(1))
            .any(|name| name.value.value().eq_ignore_ascii_case(host.to_str().as_bytes()))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let (fields, parsed) = (decode(own)?, || ParsedCertificate::try_from(own));
        if roots.iter().all(|root| root[..] != own[..]) {
            let (mut store, algorithms) = (RootCertStore::empty(), self.algorithms.all);
            store.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(
                &parsed()?,
                &store,
                intermediates,
                now,
                algorithms,
            )?;
        } else if fields.validity.not_after.to_unix_duration().as_secs() < now.as_secs() {
            return Err(CertificateError::Expired.into());
        }
        if self.checks_name && !has_common_name(&fields, host) {
            verify_server_name(&parsed()?, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// Only the key is taken from the certificate, which may thus be of version 1.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = decode(certificate)?.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
