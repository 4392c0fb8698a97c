//! The bytes of one reply, and the one way that they become text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_STREAMED_BYTES: u64 = 4 << 30;
const HEAD_BYTES: u64 = 64 << 10;

/// A reply as received, plain or gzipped. A file is read only when it is needed.
#[derive(Debug, Clone)]
pub enum Body {
    Memory(Arc<[u8]>),
    File(PathBuf),
}

impl Body {
    /// The most that is held in memory of one reply.
    pub const MAX_BYTES: u64 = 256 << 20;

    /// Takes in a pipe or a response, refusing one past [`Body::MAX_BYTES`].
    pub fn read(reader: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        Limited::new(reader, Self::MAX_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    /// The bytes, unzipped and otherwise untouched.
    pub fn bytes(&self) -> io::Result<Box<dyn Read>> {
        let mut stored: Box<dyn BufRead> = match self {
            Self::Memory(bytes) => Box::new(Cursor::new(Arc::clone(bytes))),
            Self::File(path) => Box::new(BufReader::new(File::open(path)?)),
        };
        Ok(if stored.fill_buf()?.starts_with(&GZIP_MAGIC) {
            Box::new(Limited::new(MultiGzDecoder::new(stored), MAX_STREAMED_BYTES))
        } else {
            Box::new(Limited::new(stored, MAX_STREAMED_BYTES))
        })
    }

    /// A stream of valid UTF-8: a byte-order mark is obeyed, and a stray byte becomes U+FFFD.
    pub fn reader(&self) -> io::Result<BufReader<impl Read + use<>>> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(Some(encoding_rs::UTF_8)).bom_override(true).strip_bom(true);
        Ok(BufReader::with_capacity(64 << 10, decoder.build(self.bytes()?)))
    }

    pub fn text(&self) -> io::Result<String> {
        io::read_to_string(Limited::new(self.reader()?, Self::MAX_BYTES))
    }

    /// Enough of the beginning to tell what kind of reply it is.
    pub fn head(&self) -> io::Result<String> {
        let mut head = Vec::new();
        self.reader()?.take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(String::from_utf8_lossy(&head).into_owned())
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Memory(bytes.into())
    }
}

impl From<&[u8]> for Body {
    fn from(bytes: &[u8]) -> Self {
        Self::Memory(bytes.into())
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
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
            return Err(io::Error::other(format!("larger than the limit of {} MiB", self.limit >> 20)));
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_stray_bytes_do_not_stop_a_read() {
        let text = |bytes: &[u8]| Body::from(bytes).text().unwrap();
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
