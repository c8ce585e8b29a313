//! Checks JSON values and finds their ends, without building them.
//!
//! Nesting is tracked without recursion, so no input can overflow the stack.

use std::borrow::Cow;

use super::stops::{StringStops, next_stop};

/// A problem and its offset. The offset is the end of the text if more text could set it right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SyntaxError {
    pub at: usize,
    pub problem: SyntaxProblem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum SyntaxProblem {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("it is nested too deeply")]
    TooDeep,
    #[error("it has too many keys")]
    TooManyKeys,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ValueKind {
    Null,
    String,
    EscapedString,
    /// A number or a boolean.
    Literal,
    /// `NaN` or an infinity, which are not JSON but which Python writes.
    NotFinite,
    Nested,
    /// An array or an object with whitespace between its parts.
    SpacedNested,
}

#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    pub text: &'a [u8],
    stops: &'a [u8],
    pub at: usize,
    /// Whether a value may span lines.
    multiline: bool,
    /// This many arrays and objects may be open inside a record.
    depth: usize,
}

impl<'a> Lexer<'a> {
    #[inline(always)]
    pub fn new(
        text: &'a [u8],
        stops: &'a mut StringStops,
        multiline: bool,
        nesting: usize,
    ) -> Self {
        Self { text, stops: stops.mark(text), at: 0, multiline, depth: nesting.saturating_sub(1) }
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.at += 1;
        }
        found
    }

    #[inline(always)]
    pub fn error(&self, expected: &'static str) -> SyntaxError {
        SyntaxError { at: self.at, problem: SyntaxProblem::Expected(expected) }
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8, name: &'static str) -> Result<(), SyntaxError> {
        if self.take(byte) { Ok(()) } else { Err(self.error(name)) }
    }

    /// Skips whitespace, and says whether there was any.
    #[inline(always)]
    pub fn skip_spaces(&mut self) -> bool {
        let start = self.at;
        while let Some(byte) = self.peek()
            && (byte == b' ' || byte == b'\t' || self.multiline && (byte == b'\n' || byte == b'\r'))
        {
            self.at += 1;
        }
        self.at > start
    }

    /// Takes a step in a function of its own. That function gets a copy, so that this lexer can
    /// stay in registers.
    #[inline(always)]
    pub fn aside<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        #[inline(never)]
        fn call<'a, T>(lexer: &mut Lexer<'a>, step: impl FnOnce(&mut Lexer<'a>) -> T) -> T {
            step(lexer)
        }
        let mut copy = *self;
        let result = call(&mut copy, step);
        self.at = copy.at;
        result
    }

    /// Reads a value after any whitespace, and gives its kind and its start.
    #[inline(always)]
    pub fn value(&mut self) -> Result<(ValueKind, usize), SyntaxError> {
        let start = self.at;
        match self.peek() {
            Some(b'"') => Ok((self.string()?, start)),
            Some(b'0'..=b'9') => Ok((self.number()?, start)),
            _ => self.aside(|lexer| {
                lexer.skip_spaces();
                let start = lexer.at;
                Ok((lexer.any_value()?, start))
            }),
        }
    }

    #[inline(always)]
    fn any_value(&mut self) -> Result<ValueKind, SyntaxError> {
        match self.peek() {
            Some(b'[' | b'{') => self.nested(),
            _ => {
                let start = self.at;
                match self.scalar() {
                    Err(error) => self.not_finite(start, error),
                    scalar => scalar,
                }
            }
        }
    }

    /// `error` is what is wrong with the value at `start` if it is none of these.
    #[inline(always)]
    fn not_finite(&mut self, start: usize, error: SyntaxError) -> Result<ValueKind, SyntaxError> {
        self.at = start + usize::from(self.text[start..].starts_with(b"-I"));
        let word = match self.peek() {
            Some(b'N') => "NaN",
            Some(b'I') => "Infinity",
            _ => return Err(error),
        };
        self.word(word).map(|()| ValueKind::NotFinite)
    }

    #[inline(always)]
    fn word(&mut self, word: &'static str) -> Result<(), SyntaxError> {
        for byte in word.bytes() {
            self.expect(byte, word)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn scalar(&mut self) -> Result<ValueKind, SyntaxError> {
        let (word, kind) = match self.peek() {
            Some(b'"') => return self.string(),
            Some(b'-' | b'0'..=b'9') => return self.number(),
            Some(b't') => ("true", ValueKind::Literal),
            Some(b'f') => ("false", ValueKind::Literal),
            Some(b'n') => ("null", ValueKind::Null),
            _ => return Err(self.error("a value")),
        };
        self.word(word).map(|()| kind)
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<ValueKind, SyntaxError> {
        self.expect(b'"', "a key in double quotes")?;
        self.at = next_stop(self.stops, self.at);
        if self.take(b'"') { Ok(ValueKind::String) } else { self.aside(Self::escaped_string) }
    }

    /// Reads the rest of a string from its first escape on.
    fn escaped_string(&mut self) -> Result<ValueKind, SyntaxError> {
        while !self.take(b'"') {
            self.escape()?;
            self.at = next_stop(self.stops, self.at);
        }
        Ok(ValueKind::EscapedString)
    }

    #[inline(always)]
    fn escape(&mut self) -> Result<(), SyntaxError> {
        self.expect(b'\\', "a closing quote")?;
        let (count, allowed): (_, &[u8]) =
            if self.take(b'u') { (4, b"0123456789abcdefABCDEF") } else { (1, b"\"\\/bfnrt") };
        for _ in 0..count {
            if !self.peek().is_some_and(|byte| allowed.contains(&byte)) {
                return Err(self.error("a valid escape"));
            }
            self.at += 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> Result<ValueKind, SyntaxError> {
        self.take(b'-');
        if !self.take(b'0') {
            self.digits()?;
        }
        if self.take(b'.') {
            self.digits()?;
        }
        if self.take(b'e') || self.take(b'E') {
            let _ = self.take(b'+') || self.take(b'-');
            self.digits()?;
        }
        Ok(ValueKind::Literal)
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), SyntaxError> {
        let start = self.at;
        // Eight at a time, as a loop over single digits ends unpredictably.
        while let Some(&word) = self.text[self.at..].first_chunk() {
            let values = u64::from_le_bytes(word) ^ 0x3030_3030_3030_3030;
            let others =
                (values.wrapping_add(0x7676_7676_7676_7676) | values) & 0x8080_8080_8080_8080;
            self.at += others.trailing_zeros() as usize / 8;
            if others != 0 {
                break;
            }
        }
        while self.peek().is_some_and(|byte| byte.is_ascii_digit()) {
            self.at += 1;
        }
        if self.at > start { Ok(()) } else { Err(self.error("a digit")) }
    }

    #[inline(always)]
    fn nested(&mut self) -> Result<ValueKind, SyntaxError> {
        let (mut closers, mut spaced) = (Vec::new(), false);
        loop {
            let mut is_first = false;
            if let Some(opener @ (b'[' | b'{')) = self.peek() {
                if closers.len() == self.depth {
                    return Err(SyntaxError { at: self.at, problem: SyntaxProblem::TooDeep });
                }
                closers.push(if opener == b'[' { b']' } else { b'}' });
                (self.at, is_first) = (self.at + 1, true);
            } else {
                self.scalar()?;
            }
            while let Some(&closer) = closers.last() {
                spaced |= self.skip_spaces();
                if !self.take(closer) {
                    break;
                }
                closers.pop();
                is_first = false;
            }
            let Some(&closer) = closers.last() else {
                return Ok(if spaced { ValueKind::SpacedNested } else { ValueKind::Nested });
            };
            if !is_first {
                self.expect(b',', "a comma or a closing bracket")?;
                spaced |= self.skip_spaces();
            }
            if closer == b'}' {
                self.string()?;
                spaced |= self.skip_spaces();
                self.expect(b':', "a colon")?;
                spaced |= self.skip_spaces();
            }
        }
    }
}

/// Fails only on half a surrogate pair, if `quoted` has been checked.
pub(super) fn unescape(quoted: &[u8], at: usize) -> Result<Cow<'_, str>, SyntaxError> {
    let inner = &quoted[1..quoted.len() - 1];
    if !inner.contains(&b'\\')
        && let Ok(plain) = str::from_utf8(inner)
    {
        return Ok(Cow::Borrowed(plain));
    }
    let problem = SyntaxProblem::Expected("both halves of a surrogate pair");
    serde_json::from_slice(quoted).map(Cow::Owned).map_err(|_| SyntaxError { at, problem })
}

/// Writes text as a JSON string.
pub(in crate::format) fn quoted(text: &[u8]) -> Vec<u8> {
    serde_json::to_vec(&String::from_utf8_lossy(text)).expect("any string is a JSON value")
}

/// Appends a checked value without the whitespace between its parts.
pub(in crate::format) fn compact(value: &[u8], out: &mut Vec<u8>) {
    let (mut in_string, mut escaped) = (false, false);
    out.extend(value.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        in_string || !byte.is_ascii_whitespace()
    }));
}
