//! Downloads models from Hugging Face into its standard cache.
//!
//! A file gets its real name only once its size and hash match the listing, and a broken download
//! resumes where it stopped.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha1::Sha1;
use sha2::{Digest, Sha256};
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};

use crate::files::{self, env_var};
use crate::http_agent::http_agent;
use crate::{Error, Progress};

/// A download fails after this many requests in a row bring no new bytes.
const MAX_FAILED_ATTEMPTS: u32 = 3;

/// A response is dropped after this long and requested again, which ends a stalled download.
const BODY_TIMEOUT: Duration = Duration::from_secs(120);

/// A client for the Hugging Face Hub and its local cache.
pub(crate) struct Hub {
    endpoint: String,
    cache: PathBuf,
    token: Option<String>,
    offline: bool,
    agent: ureq::Agent,
}

/// The files of a repository at one commit.
pub(crate) struct HubListing {
    repository: String,
    revision: String,
    commit: String,
    pub(crate) files: Vec<HubFile>,
}

#[derive(Deserialize)]
pub(crate) struct HubFile {
    pub(crate) path: String,
    #[serde(rename = "type")]
    kind: String,
    size: u64,
    /// Git's hash of the file, or of its LFS pointer if it has one.
    oid: String,
    lfs: Option<LfsPointer>,
}

/// The SHA-256 of a large file, which Git LFS stores.
#[derive(Deserialize)]
struct LfsPointer {
    oid: String,
}

impl HubFile {
    fn hash(&self) -> &str {
        self.lfs.as_ref().map_or(&self.oid, |lfs| &lfs.oid)
    }

    /// Tells whether the file at `path` has this file's hash.
    fn matches(&self, path: &Path) -> Result<bool, Error> {
        let hash = match self.lfs {
            Some(_) => files::hash(Sha256::new(), path)?,
            None => files::hash(Sha1::new_with_prefix(format!("blob {}\0", self.size)), path)?,
        };
        Ok(hash == self.hash())
    }
}

fn is_hash(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Tells whether `text` is safe as one segment of a URL and of a path.
pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
}

impl Hub {
    /// Creates a client from the environment variables that Hugging Face's own clients read.
    pub(crate) fn from_environment() -> Result<Self, Error> {
        let home = files::cache_folder("HF_HOME", "huggingface")?;
        let saved_token = || Some(fs::read_to_string(home.join("token")).ok()?.trim().to_owned());
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        Ok(Self {
            token: env_var("HF_TOKEN").or_else(saved_token),
            offline: env_var("HF_HUB_OFFLINE").is_some_and(is_on),
            ..Self::new(
                env_var("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co"),
                env_var("HF_HUB_CACHE").map_or(home.join("hub"), PathBuf::from),
            )
        })
    }

    fn new(endpoint: &str, cache: PathBuf) -> Self {
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .user_agent(concat!("populace/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(Duration::from_secs(20)))
            .timeout_recv_response(Some(BODY_TIMEOUT))
            .timeout_recv_body(Some(BODY_TIMEOUT))
            .build();
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        Self { endpoint, cache, token: None, offline: false, agent: http_agent(config) }
    }

    fn folder(&self, repository: &str) -> PathBuf {
        self.cache.join(format!("models--{}", repository.replace('/', "--")))
    }

    /// Returns the cache's folder for a revision, if there is one. The folder may lack some files.
    pub(crate) fn cached(&self, repository: &str, revision: &str) -> Option<PathBuf> {
        let folder = self.folder(repository);
        let commit = fs::read_to_string(folder.join("refs").join(revision));
        let commit = commit.as_deref().map_or(revision, str::trim);
        Some(folder.join("snapshots").join(commit)).filter(|path| is_hash(commit) && path.is_dir())
    }

    pub(crate) fn list(&self, repository: &str, revision: &str) -> Result<HubListing, Error> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        let failed = |problem: String| Error::Download { what: repository.into(), problem };
        if self.offline {
            return Err(failed("it is not in the cache, and HF_HUB_OFFLINE is set".into()));
        }
        let Revision { sha: commit } = self.api(repository, &format!("revision/{revision}"))?;
        if !is_hash(&commit) {
            return Err(failed("the server's reply names no commit".into()));
        }
        let mut files: Vec<HubFile> = self.api(repository, &format!("tree/{commit}"))?;
        files.retain(|file| file.kind == "file" && is_name(&file.path) && is_hash(file.hash()));
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(HubListing { repository: repository.into(), revision: revision.into(), commit, files })
    }

    /// Makes sure that the cache has the named files, and returns their folder.
    pub(crate) fn fetch(
        &self,
        listing: &HubListing,
        names: &[String],
        progress: &dyn Progress,
    ) -> Result<PathBuf, Error> {
        let folder = self.folder(&listing.repository);
        let _lock = files::lock(&folder)?;
        let blobs = folder.join("blobs");
        let refs = folder.join("refs");
        let snapshot = folder.join("snapshots").join(&listing.commit);
        for part in [&blobs, &refs, &snapshot] {
            fs::create_dir_all(part).map_err(Error::io("create", part))?;
        }
        let mut missing: Vec<_> =
            listing.files.iter().filter(|file| names.contains(&file.path)).collect();
        missing.retain(|file| !snapshot.join(&file.path).exists());
        // Weights come last, so a folder that has them has the rest.
        missing.sort_by_key(|file| (file.path.ends_with(".safetensors"), file.size));
        for file in missing {
            let blob = blobs.join(file.hash());
            if !blob.exists() || !file.matches(&blob)? {
                self.download(listing, file, &blob, progress)?;
            }
            let path = snapshot.join(&file.path);
            link(&blob, &path).map_err(Error::io("create", &path))?;
        }
        let path = refs.join(&listing.revision);
        fs::write(&path, &listing.commit).map_err(Error::io("write", &path))?;
        Ok(snapshot)
    }

    fn download(
        &self,
        listing: &HubListing,
        file: &HubFile,
        blob: &Path,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        let what = format!("{}/{}", listing.repository, file.path);
        let failed = |problem: String| Error::Download { what: what.clone(), problem };
        let url = format!("{}/resolve/{}/{}", listing.repository, listing.commit, file.path);
        let task = format!("Downloading {}", file.path);
        let partial = blob.with_extension("populace-partial");
        let write_error = || Error::io("write", &partial);
        let mut out =
            OpenOptions::new().create(true).append(true).open(&partial).map_err(write_error())?;
        let mut received = out.metadata().map_err(write_error())?.len();
        let mut furthest = received;
        let mut failed_attempts = 0;
        let mut buffer = vec![0; 1 << 18];
        while received < file.size {
            let mut problem = "the connection closed early".to_owned();
            match self.get(&url, received) {
                Err(error @ ureq::Error::StatusCode(400..500)) => {
                    return Err(failed(self.describe_error(&error)));
                }
                Err(error) => problem = self.describe_error(&error),
                Ok(response) => {
                    if response.status() != 206 {
                        out.set_len(0).map_err(write_error())?;
                        received = 0;
                    }
                    let mut body = response.into_body().into_reader().take(file.size - received);
                    while let Ok(read @ 1..) = body.read(&mut buffer) {
                        out.write_all(&buffer[..read]).map_err(write_error())?;
                        received += read as u64;
                        progress.bytes(&task, received, file.size);
                        if progress.cancelled() {
                            return Err(Error::Cancelled);
                        }
                    }
                }
            }
            failed_attempts = if received > furthest { 0 } else { failed_attempts + 1 };
            furthest = furthest.max(received);
            if failed_attempts == MAX_FAILED_ATTEMPTS {
                let size = file.size;
                return Err(failed(format!(
                    "{problem}, at {received} of {size} bytes; run again to resume"
                )));
            }
            std::thread::sleep(Duration::from_millis(250) * failed_attempts);
        }
        out.sync_all().map_err(write_error())?;
        if !file.matches(&partial)? {
            fs::remove_file(&partial).map_err(Error::io("remove", &partial))?;
            return Err(failed("its checksum is wrong, so it was discarded; run again".into()));
        }
        fs::rename(&partial, blob).map_err(Error::io("create", blob))
    }

    fn api<T: DeserializeOwned>(&self, repository: &str, path: &str) -> Result<T, Error> {
        let failed = |problem: String| Error::Download { what: repository.into(), problem };
        let reply = self.get(&format!("api/models/{repository}/{path}"), 0);
        let text = reply.and_then(|mut reply| reply.body_mut().read_to_string());
        let text = text.map_err(|error| match error {
            ureq::Error::StatusCode(401 | 403 | 404) => Error::Reference {
                reference: repository.into(),
                problem: format!(
                    "it is not a file or folder here, and {}",
                    self.describe_error(&error)
                ),
            },
            _ => failed(self.describe_error(&error)),
        })?;
        serde_json::from_str(&text).map_err(|error| {
            failed(format!("{} sent an unexpected reply ({error})", self.endpoint))
        })
    }

    fn get(&self, path: &str, from: u64) -> Result<Response<ureq::Body>, ureq::Error> {
        let url = format!("{}/{path}", self.endpoint);
        let mut request = self.agent.get(url).header("Accept-Encoding", "identity");
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if from > 0 {
            request = request.header("Range", format!("bytes={from}-"));
        }
        request.call()
    }

    fn describe_error(&self, error: &ureq::Error) -> String {
        let endpoint = &self.endpoint;
        match error {
            ureq::Error::StatusCode(code @ (401 | 403 | 404)) => format!(
                "{endpoint} does not have it or refuses it (HTTP {code}); \
                 check the name, and set HF_TOKEN if it is private or gated"
            ),
            ureq::Error::StatusCode(code) => format!("{endpoint} answered HTTP {code}"),
            _ => format!(
                "cannot reach {endpoint} ({error}); check the network, or name a local file or folder"
            ),
        }
    }
}

/// Makes a blob available under its real name, in a snapshot's folder.
fn link(blob: &Path, path: &Path) -> io::Result<()> {
    // A link to a deleted blob may be in the way.
    let _ = fs::remove_file(path);
    #[cfg(unix)]
    return std::os::unix::fs::symlink(
        Path::new("../../blobs").join(blob.file_name().unwrap_or_default()),
        path,
    );
    #[cfg(not(unix))]
    fs::rename(blob, path)
}

#[cfg(test)]
mod tests;
