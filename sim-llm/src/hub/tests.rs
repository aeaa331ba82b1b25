//! Tests downloads against a mock hub.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::sync::mpsc;

use super::*;
use crate::Quiet;

const WEIGHTS: &[u8] = b"0123456789";
const NAME: &str = "model.gguf";

/// Starts a mock hub on loopback. For each request for the file, it promises all the remaining
/// bytes, sends the next of `bodies`, and reports the offset that was asked for.
fn serve(bodies: &[&'static [u8]]) -> (Hub, tempfile::TempDir, mpsc::Receiver<usize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cache = tempfile::tempdir().unwrap();
    let hub = Hub::new(&format!("http://{}", listener.local_addr().unwrap()), cache.path().into());
    let oid = files::hex(&Sha256::digest(WEIGHTS));
    let tree = serde_json::json!([
        {"type": "file", "path": NAME, "size": WEIGHTS.len(), "oid": "0", "lfs": {"oid": oid}},
        {"type": "file", "path": "../escape.gguf", "size": 1, "oid": "0"},
    ]);
    let (offsets, asked) = mpsc::channel();
    let mut bodies = Vec::from(bodies).into_iter();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let range = |line: &String| {
                let (_, range) = line.split_once("bytes=")?;
                range.strip_suffix('-')?.parse().ok()
            };
            let from: usize = head.iter().find_map(range).unwrap_or(0);
            let json = |text: String| (200, text.len(), text.into_bytes());
            let (status, length, body) = if head[0].contains("/revision/") {
                json(r#"{"sha": "abc123"}"#.into())
            } else if head[0].contains("/tree/") {
                json(tree.to_string())
            } else {
                let _ = offsets.send(from);
                let body = bodies.next().unwrap_or_default().to_vec();
                (if from > 0 { 206 } else { 200 }, WEIGHTS.len() - from, body)
            };
            let head = format!("Content-Length: {length}\r\nConnection: close\r\n\r\n");
            let _ = write!(stream, "HTTP/1.1 {status} OK\r\n{head}").and(stream.write_all(&body));
        }
    });
    (hub, cache, asked)
}

fn fetch(hub: &Hub) -> Result<Vec<u8>, String> {
    let listing = hub.list("a/b", "main").unwrap();
    assert_eq!(listing.files.len(), 1, "a name that leaves the folder is dropped");
    let folder = hub.fetch(&listing, &[NAME.into()], &Quiet).map_err(|error| error.to_string())?;
    Ok(fs::read(folder.join(NAME)).unwrap())
}

#[test]
fn a_broken_download_is_not_cached_and_resumes_where_it_stopped() {
    let (hub, _cache, asked) = serve(&[b"0123", b"", b"", b"", b"45", b"6789"]);
    assert!(fetch(&hub).unwrap_err().contains("at 4 of 10 bytes"));
    assert_eq!(hub.cached("a/b", "main"), None);
    assert_eq!(fetch(&hub).unwrap(), WEIGHTS);
    assert_eq!(asked.try_iter().collect::<Vec<_>>(), [0, 4, 4, 4, 4, 6]);
    assert!(hub.cached("a/b", "main").unwrap().join(NAME).exists());
}

#[test]
fn a_download_with_the_wrong_checksum_is_discarded() {
    let (hub, _cache, _) = serve(&[b"012345678X", WEIGHTS]);
    assert!(fetch(&hub).unwrap_err().contains("checksum is wrong"));
    assert_eq!(hub.cached("a/b", "main"), None);
    assert_eq!(fetch(&hub).unwrap(), WEIGHTS);
}
