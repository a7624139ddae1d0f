use std::ptr::{null, null_mut};

use crate::error::{check, Error, Result};
use crate::{raw, Options, Program};

/// How a sequence's tokens are chosen. The default takes the likeliest, up to 64 times.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Sampling {
    /// The most new tokens; at least 1.
    pub max_tokens: i64,
    /// 0 takes the likeliest token.
    pub temperature: f32,
    /// Draws from so many of the likeliest tokens; 0 for all.
    pub top_k: i32,
    /// And of those, from the fewest that have this share of the probability.
    pub top_p: f32,
    /// The same prompt and seed give the same tokens, in any batch.
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { max_tokens: 64, temperature: 0., top_k: 0, top_p: 1., seed: 0 }
    }
}

/// Why a sequence has left.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// Its token is one of the model's end tokens.
    EndToken,
    /// Its token is the last that was asked for.
    MaxTokens,
    /// It has an error in place of a token.
    Failed,
}

/// A sequence's next token.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Token {
    /// What [`Generator::add`] gave.
    pub sequence: i64,
    /// The token, or the error of this sequence alone, such as a full cache.
    pub id: Result<i32>,
    /// None while the sequence goes on.
    pub ending: Option<Ending>,
}

/// A batch that sequences join and leave between steps. It can move between threads.
#[derive(Debug)]
pub struct Generator(raw::Handle);

// SAFETY: a pb_generator belongs to no thread.
unsafe impl Send for Generator {}

impl Drop for Generator {
    fn drop(&mut self) {
        // SAFETY: this is the one owner.
        unsafe { raw::pb_generator_free(self.0) }
    }
}

impl Program {
    /// For a language model. The options are `cache_tokens`, `chunk_tokens`, `sequences`, and
    /// those of a context.
    pub fn generator(&self, options: &Options) -> Result<Generator> {
        let mut handle = null_mut();
        // SAFETY: the program and the options are live, and the generator keeps the program so.
        unsafe { check(raw::pb_generator_create(self.raw(), options.to_raw()?.0, &mut handle))? };
        Ok(Generator(handle))
    }

    /// Continues each prompt, and gives its new tokens, up to and including an end token.
    pub fn generate(&self, prompts: &[&[i32]], sampling: Sampling) -> Result<Vec<Vec<i32>>> {
        let mut generator = self.generator(&Options::new())?;
        for prompt in prompts {
            generator.add(prompt, sampling)?;
        }
        let mut made = vec![vec![]; prompts.len()];
        while !generator.is_empty() {
            for token in generator.step()? {
                made[token.sequence as usize].push(token.id?);
            }
        }
        Ok(made)
    }
}

impl Generator {
    /// Adds a sequence, and gives the number that its tokens will carry.
    pub fn add(&mut self, prompt: &[i32], sampling: Sampling) -> Result<i64> {
        let mut sequence = 0;
        let (ids, length) = (prompt.as_ptr(), prompt.len());
        // SAFETY: pb copies the prompt and the sampling.
        unsafe { check(raw::pb_generator_add(self.0, ids, length, &sampling, &mut sequence))? };
        Ok(sequence)
    }

    /// Drops a sequence, unless it has left already.
    pub fn remove(&mut self, sequence: i64) {
        // SAFETY: the generator is live.
        unsafe { raw::pb_generator_remove(self.0, sequence) }
    }

    /// How many sequences are running or waiting.
    pub fn len(&self) -> usize {
        // SAFETY: the generator is live.
        unsafe { raw::pb_generator_count(self.0) }
    }

    /// Whether all have left.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Runs the model once. A sequence gives no token while its prompt is being read.
    pub fn step(&mut self) -> Result<Vec<Token>> {
        const ENDINGS: [Option<Ending>; 4] =
            [None, Some(Ending::EndToken), Some(Ending::MaxTokens), Some(Ending::Failed)];
        let (mut tokens, mut count) = (null(), 0);
        // SAFETY: on success pb lends that many tokens, with their errors, until the next step.
        unsafe {
            check(raw::pb_generator_step(self.0, &mut tokens, &mut count))?;
            let copied = |token: &raw::Token| Token {
                sequence: token.sequence,
                id: if token.error.is_null() {
                    Ok(token.id)
                } else {
                    Err(Error::copied(token.error))
                },
                ending: ENDINGS[token.ending as usize],
            };
            Ok((0..count).map(|i| copied(&*tokens.add(i))).collect())
        }
    }
}
