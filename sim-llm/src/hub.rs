//! Gets models from Hugging Face with its own client, into its standard cache.
//!
//! That client checks no hash, ignores `HF_HUB_OFFLINE` and waits for ever, so those are handled
//! here.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::repository::RepoTreeEntry;
use hf_hub::{HFClient, HFError, HFRepository, RepoTypeModel};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::files::{self, env_var};
use crate::{Error, Progress};

/// A request fails once nothing has arrived for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// The client does not repeat a download that breaks off, so it is tried this many times.
const MAX_ATTEMPTS: u32 = 3;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// One repository on the Hugging Face Hub, and its place in the local cache.
pub(crate) struct HubRepository<'a> {
    name: &'a str,
    client: HFRepository<RepoTypeModel>,
    endpoint: String,
    folder: PathBuf,
    progress: &'a dyn Progress,
}

/// The files of a repository at one commit.
pub(crate) struct HubListing {
    revision: String,
    commit: String,
    pub(crate) files: Vec<HubFile>,
}

pub(crate) struct HubFile {
    pub(crate) path: String,
    size: u64,
    /// Git's hash of the file. One that Git LFS stores has none, and is cached under its SHA-256.
    git_hash: Option<String>,
}

/// The number of bytes of a file that have arrived.
#[derive(Default)]
struct ReceivedBytes(AtomicU64);

impl ProgressHandler for ReceivedBytes {
    fn on_progress(&self, event: &ProgressEvent) {
        let bytes = match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().map(|file| file.bytes_completed).sum()
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed, ..
            }) => *bytes_completed,
            _ => 0,
        };
        self.0.fetch_max(bytes, Ordering::Relaxed);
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

/// Returns the path of a marker that exists until a download has passed its check.
pub(crate) fn unchecked_marker(file: &Path) -> PathBuf {
    file.with_added_extension("unchecked")
}

impl<'a> HubRepository<'a> {
    /// Opens `OWNER/NAME`, with the environment variables that Hugging Face's clients read.
    pub(crate) fn open(name: &'a str, progress: &'a dyn Progress) -> Result<Self, Error> {
        let client = HFClient::new().map_err(|error| {
            Error::Setting(format!(
                "Hugging Face's client cannot start ({error}); check HF_ENDPOINT"
            ))
        })?;
        let (owner, own_name) = hf_hub::split_id(name);
        Ok(Self {
            name,
            client: client.model(owner, own_name),
            endpoint: client.endpoint().into(),
            folder: client.cache_dir().join(format!("models--{owner}--{own_name}")),
            progress,
        })
    }

    /// Returns the cache's folder for a revision, if there is one. The folder may lack some files.
    pub(crate) fn cached(&self, revision: &str) -> Option<PathBuf> {
        let commit = fs::read_to_string(self.folder.join("refs").join(revision));
        let commit = commit.as_deref().map_or(revision, str::trim);
        Some(self.snapshot(commit)).filter(|path| is_hash(commit) && path.is_dir())
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub(crate) fn list(&self, revision: &str) -> Result<HubListing, Error> {
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        if env_var("HF_HUB_OFFLINE").is_some_and(is_on) {
            return Err(self.failure("it is not in the cache, and HF_HUB_OFFLINE is set"));
        }
        let info = self.wait_for(self.client.info().revision(revision).send(), || 0)?;
        let commit = info.sha.filter(|commit| is_hash(commit));
        let commit = commit.ok_or_else(|| self.failure("the server's reply names no commit"))?;
        let tree = async {
            let entries = self.client.list_tree().revision(&commit).recursive(true).send()?;
            entries.try_collect::<Vec<_>>().await
        };
        let file = |entry| match entry {
            RepoTreeEntry::File { path, size, oid, lfs, .. } if path.split('/').all(is_name) => {
                Some(HubFile { path, size, git_hash: lfs.is_none().then_some(oid) })
            }
            _ => None,
        };
        let mut files: Vec<_> = self.wait_for(tree, || 0)?.into_iter().filter_map(file).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(HubListing { revision: revision.into(), commit, files })
    }

    /// Makes sure that the cache has the named files, and returns the snapshot's folder.
    pub(crate) fn fetch(&self, listing: &HubListing, names: &[String]) -> Result<PathBuf, Error> {
        let _lock = files::lock(&self.folder)?;
        let snapshot = self.snapshot(&listing.commit);
        for file in listing.files.iter().filter(|file| names.contains(&file.path)) {
            let path = snapshot.join(&file.path);
            let marker = unchecked_marker(&path);
            if !path.exists() || marker.exists() {
                write(&marker, "")?;
                let is_broken =
                    |outcome: &Result<_, _>| matches!(outcome, Err(Error::Download { .. }));
                let mut attempts = (1..MAX_ATTEMPTS).map(|_| self.download(listing, file));
                let early = attempts.find(|outcome| !is_broken(outcome));
                early.unwrap_or_else(|| self.download(listing, file))?;
                self.check(file, &path)?;
                fs::remove_file(&marker).map_err(Error::io("remove", &marker))?;
            }
        }
        Ok(snapshot)
    }

    /// Records the listing's commit as its revision, so that the next use needs no network.
    pub(crate) fn pin(&self, listing: &HubListing) -> Result<(), Error> {
        write(&self.folder.join("refs").join(&listing.revision), &listing.commit)
    }

    fn download(&self, listing: &HubListing, file: &HubFile) -> Result<PathBuf, Error> {
        let received = Arc::new(ReceivedBytes::default());
        let request = self.client.download_file().filename(&file.path).revision(&listing.commit);
        let task = format!("Downloading {}", file.path);
        self.wait_for(request.progress(received.clone()).send(), || {
            let bytes = received.0.load(Ordering::Relaxed);
            self.progress.bytes(&task, bytes, file.size);
            bytes
        })
    }

    /// Removes a download and fails, unless it has the hash that the hub gave.
    fn check(&self, file: &HubFile, path: &Path) -> Result<(), Error> {
        let blob = path.canonicalize().map_err(Error::io("read", path))?;
        let is_intact = match &file.git_hash {
            Some(hash) => {
                *hash == files::hash(Sha1::new_with_prefix(format!("blob {}\0", file.size)), path)?
            }
            None => blob.ends_with(files::hash(Sha256::new(), path)?),
        };
        if is_intact {
            return Ok(());
        }
        fs::remove_file(&blob).map_err(Error::io("remove", &blob))?;
        let name = &file.path;
        Err(self
            .failure(&format!("the checksum of {name} is wrong, so it was discarded; run again")))
    }

    /// Runs a request until it ends, stalls or is cancelled. `received` reports its progress.
    fn wait_for<T>(
        &self,
        request: impl Future<Output = Result<T, HFError>>,
        received: impl Fn() -> u64,
    ) -> Result<T, Error> {
        let watched = async {
            let mut request = std::pin::pin!(request);
            let mut furthest = 0;
            let mut last_arrival = Instant::now();
            while last_arrival.elapsed() < STALL_TIMEOUT {
                if let Ok(outcome) = tokio::time::timeout(POLL_INTERVAL, &mut request).await {
                    return outcome.map_err(|error| self.describe(error));
                } else if self.progress.cancelled() {
                    return Err(Error::Cancelled);
                }
                let bytes = received();
                if bytes > furthest {
                    furthest = bytes;
                    last_arrival = Instant::now();
                }
            }
            Err(self.failure(&format!("{} has stopped sending; run again", self.endpoint)))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| self.failure(&error.to_string()))?;
        let outcome = runtime.block_on(watched);
        // A name lookup or a wait for a lock cannot be stopped, so it is left behind.
        runtime.shutdown_background();
        outcome
    }

    fn describe(&self, error: HFError) -> Error {
        let Self { name, endpoint, .. } = self;
        let refuse = |problem| Error::Reference { reference: name.to_string(), problem };
        match error {
            HFError::AuthRequired { context } | HFError::Forbidden { context }
                if context.error_code.as_deref() == Some("GatedRepo") =>
            {
                refuse(format!(
                    "it is gated, so it needs a token: accept its terms at {endpoint}/{name}, and \
                     put a token of that account in HF_TOKEN"
                ))
            }
            HFError::AuthRequired { .. }
            | HFError::Forbidden { .. }
            | HFError::RepoNotFound { .. }
            | HFError::RevisionNotFound { .. } => refuse(format!(
                "it is not a file or folder here, and {endpoint} does not have it or refuses it; \
                 check the name, and set HF_TOKEN if it is private or gated"
            )),
            HFError::Request { source, .. } => {
                let first: &dyn std::error::Error = &source;
                let cause = std::iter::successors(Some(first), |error| error.source()).last();
                self.failure(&format!(
                    "cannot reach {endpoint} ({}); check the network and run again, or name a local \
                     file or folder",
                    cause.unwrap_or(first)
                ))
            }
            _ => self.failure(&error.to_string()),
        }
    }

    fn failure(&self, problem: &str) -> Error {
        Error::Download { what: self.name.into(), problem: problem.into() }
    }
}

/// Writes a small file, and creates its folder if need be.
fn write(path: &Path, text: &str) -> Result<(), Error> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| fs::write(path, text)).map_err(Error::io("write", path))
}
