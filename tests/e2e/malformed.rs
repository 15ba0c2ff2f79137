//! One bad field or record never costs the others.
