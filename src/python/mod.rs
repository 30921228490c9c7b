//! The extension module: the only code that names PyO3.
