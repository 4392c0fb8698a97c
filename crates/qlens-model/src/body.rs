//! The bytes of one reply, and the one way that they become text.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::PathBuf;

use bytes::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::de::DeserializeOwned;

use crate::stream::Metered;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_STREAMED_BYTES: u64 = 4 << 30;
const HEAD_BYTES: u64 = 64 << 10;
const BUFFER_BYTES: usize = 64 << 10;
/// Even identical jobs shrink only about a hundredfold; one repeated byte shrinks a thousandfold.
const MAX_GZIP_RATIO: u64 = 500;
const RATIO_COUNTS_FROM_BYTES: u64 = 16 << 20;

/// A reply as received, plain or gzipped. A file is read only when it is needed.
#[derive(Debug, Clone)]
pub enum Body {
    Memory(Bytes),
    File(PathBuf),
}

impl Body {
    /// The most that is held in memory of one reply.
    pub const MAX_BYTES: u64 = crate::stream::MAX_BYTES;

    /// Takes in a pipe or a response, refusing one past [`Body::MAX_BYTES`].
    pub fn read(reader: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        if reader.take(Self::MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > Self::MAX_BYTES {
            return Err(too_large(Self::MAX_BYTES));
        }
        Ok(bytes.into())
    }

    /// The bytes, unzipped and otherwise untouched.
    pub fn bytes(&self) -> io::Result<Box<dyn Read>> {
        let stored: Box<dyn BufRead> = match self {
            Self::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
            Self::File(path) => Box::new(BufReader::new(File::open(path)?)),
        };
        Ok(Box::new(Limited::new(unzipped(stored)?, MAX_STREAMED_BYTES)))
    }

    /// A stream of valid UTF-8: a byte-order mark is obeyed, and a stray byte becomes U+FFFD.
    pub fn reader(&self) -> io::Result<BufReader<impl Read + use<>>> {
        Ok(BufReader::with_capacity(BUFFER_BYTES, decoded(self.bytes()?)))
    }

    /// The same for a pipe that is followed for as long as it runs.
    pub fn follow(pipe: impl BufRead + 'static) -> io::Result<impl BufRead> {
        Ok(BufReader::with_capacity(BUFFER_BYTES, decoded(unzipped(pipe)?)))
    }

    /// The same within the limits of [`crate::stream`], for a parser that counts its entries.
    pub fn entries(&self) -> io::Result<BufReader<impl Read + use<>>> {
        Ok(BufReader::with_capacity(BUFFER_BYTES, Metered::new(decoded(self.bytes()?))))
    }

    pub fn text(&self) -> io::Result<String> {
        self.text_within(Self::MAX_BYTES)
    }

    /// The same with no copy of what is in memory already.
    pub fn as_text(&self) -> io::Result<Cow<'_, str>> {
        match self {
            Self::Memory(bytes) if !bytes.starts_with(&GZIP_MAGIC) => Ok(encoding_rs::UTF_8.decode(bytes).0),
            _ => self.text().map(Cow::Owned),
        }
    }

    pub fn text_within(&self, limit: u64) -> io::Result<String> {
        let stored = match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File(path) => path.metadata()?.len(),
        };
        let mut text = String::with_capacity(stored.min(limit) as usize);
        Limited::new(self.reader()?, limit).read_to_string(&mut text).map(|_| text)
    }

    /// Streams it, within the limits of [`crate::stream`].
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_reader(self.entries().map_err(serde_json::Error::io)?)
    }

    /// Enough of the beginning to tell what kind of reply it is.
    pub fn head(&self) -> io::Result<String> {
        let mut head = Vec::new();
        self.reader()?.take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(String::from_utf8_lossy(&head).into_owned())
    }
}

fn unzipped(mut stored: impl BufRead + 'static) -> io::Result<Box<dyn Read>> {
    Ok(if stored.fill_buf()?.starts_with(&GZIP_MAGIC) {
        Box::new(Unzipped { decoder: MultiGzDecoder::new(stored.take(u64::MAX)), given: 0 })
    } else {
        Box::new(stored)
    })
}

fn decoded(bytes: impl Read) -> impl Read {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(Some(encoding_rs::UTF_8)).bom_override(true).strip_bom(true);
    decoder.build(bytes)
}

struct Unzipped<R> {
    /// The [`io::Take`] only counts what the decoder has used.
    decoder: MultiGzDecoder<io::Take<R>>,
    given: u64,
}

impl<R: BufRead> Read for Unzipped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.given += count as u64;
        let used = u64::MAX - self.decoder.get_ref().limit();
        if self.given > RATIO_COUNTS_FROM_BYTES && self.given / MAX_GZIP_RATIO > used {
            return Err(io::Error::other(format!(
                "it unzips to more than the limit of {MAX_GZIP_RATIO} times its size"
            )));
        }
        Ok(count)
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Memory(bytes.into())
    }
}

impl From<&[u8]> for Body {
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!("larger than the limit of {} MiB", limit >> 20))
}

/// Like [`io::Take`], but passing the limit is an error and not a silently shorter reply.
struct Limited<R> {
    inner: io::Take<R>,
    limit: u64,
}

impl<R: Read> Limited<R> {
    fn new(inner: R, limit: u64) -> Self {
        Self { inner: inner.take(limit + 1), limit }
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if self.inner.limit() == 0 {
            return Err(too_large(self.limit));
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_stray_bytes_do_not_stop_a_read() {
        let text = |bytes: &[u8]| {
            let body = Body::from(bytes);
            assert_eq!(body.as_text().unwrap(), body.text().unwrap());
            body.text().unwrap()
        };
        assert_eq!(text(b"\xef\xbb\xbfplain"), "plain");
        assert_eq!(text(b"\xff\xfeo\0k\0"), "ok");
        assert_eq!(text(b"latin1-\xe5|"), "latin1-\u{fffd}|");
    }

    #[test]
    fn passing_a_limit_is_an_error() {
        assert!(io::read_to_string(Limited::new(&b"1234"[..], 4)).is_ok());
        assert!(io::read_to_string(Limited::new(&b"12345"[..], 4)).is_err());
    }
}
