//! Properties of the text readers.
