//! What the first release stored opens whole, and resumes with nothing lost or repeated.
