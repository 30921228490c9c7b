//! Turning pieces into morsels, once the columns' types are settled.

use std::sync::Arc;
use std::time::Duration;

use arrow_schema::SchemaRef;

use super::typed::{Tallies, Typed};
use super::{Next, Piece, Pieces, TextOptions};
use crate::error::Result;
use crate::flow::{Needs, Partitions, State};
use crate::io::{Poll, Reader, Request, parallel};

/// A piece should stay in a core's cache while its columns are decoded one after another.
pub(super) const MAX_PIECE: usize = 1 << 20;
const BYTES_PER_ROW: usize = 32;

pub struct TextReader {
    pieces: Box<dyn Pieces>,
    options: Arc<TextOptions>,
    needs: Needs,
    size: usize,
    threads: usize,
    /// If this is unknown and there is no `survey`, the first rows decide it.
    pub typed: Option<Arc<Typed>>,
    /// A pass over the whole input that decides the types. It goes in steps, so that the run can be stopped.
    pub survey: Option<(Box<dyn Pieces>, Tallies)>,
    pub notice: Option<String>,
}

impl TextReader {
    pub fn new(pieces: Box<dyn Pieces>, options: &Arc<TextOptions>, request: &Request) -> Result<Self> {
        request.position.map(|state| options.require_as_saved(state)).transpose()?;
        let saved = request.position.map(|state| Typed::restore(state, options, request.needs)).transpose()?;
        Ok(Self {
            pieces,
            options: options.clone(),
            needs: request.needs.clone(),
            size: request.morsel_rows.saturating_mul(BYTES_PER_ROW).min(MAX_PIECE),
            threads: request.threads.max(1),
            typed: saved.flatten().map(Arc::new),
            survey: None,
            notice: None,
        })
    }

    fn survey_more(&mut self) -> Result<()> {
        let Some((pieces, tallies)) = &mut self.survey else { return Ok(()) };
        let mut batch = Vec::new();
        while batch.len() < 4 * self.threads
            && let Next::Piece(piece) = pieces.next(MAX_PIECE, Duration::ZERO)?
        {
            batch.push(piece);
        }
        if batch.is_empty() {
            self.typed = Some(Typed::new(tallies, &self.options, &self.needs, false)?.into());
            self.survey = None;
            return Ok(());
        }
        parallel::map(batch, self.threads, |piece| piece.tally(&self.needs))?
            .iter()
            .try_for_each(|it| tallies.merge(it))
    }

    fn typed_for(&mut self, piece: &Piece) -> Result<Arc<Typed>> {
        if let Some(typed) = &self.typed {
            return Ok(typed.clone());
        }
        let tallies = piece.tally(&self.needs)?;
        let typed = Arc::new(Typed::new(&tallies, &self.options, &self.needs, true)?);
        self.typed = (tallies.rows > 0).then(|| typed.clone());
        Ok(typed)
    }
}

impl Reader for TextReader {
    fn schema(&self) -> Option<SchemaRef> {
        self.typed.as_ref().map(|typed| typed.schema.clone())
    }

    fn poll(&mut self, patience: Duration) -> Result<Poll> {
        self.survey_more()?;
        if self.survey.is_some() {
            return Ok(Poll::Stalled);
        }
        Ok(match self.pieces.next(self.size, patience)? {
            Next::Piece(piece) => {
                let typed = self.typed_for(&piece)?;
                Poll::Ready(Box::new(move || piece.grammar.decode(&piece, &typed)))
            }
            Next::Silent => Poll::Silent,
            Next::Stalled => Poll::Stalled,
            Next::Ended => Poll::Ended,
        })
    }

    fn position(&self) -> Result<State> {
        let mut state = State::default();
        self.pieces.save(&mut state)?;
        self.options.save(&mut state)?;
        self.typed.as_ref().map(|typed| typed.save(&mut state)).transpose()?;
        Ok(state)
    }

    fn partitions(&self) -> Option<Partitions> {
        self.pieces.partitions()
    }

    fn notice(&self) -> Option<String> {
        self.notice.clone()
    }

    fn progress(&self) -> Option<f64> {
        self.pieces.progress()
    }
}
