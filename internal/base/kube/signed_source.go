package kube

// VerifiesCommits reports whether a source, which may be nil, verifies the signature of the last commit.
func VerifiesCommits(source *Source) bool {
	return source != nil && source.Spec.Verification != nil && source.Spec.Verification.VerifyHEAD()
}

// HasVerified reports whether a live source verifies signatures, and has accepted one. A source that has never
// accepted one protects nothing yet: it only blocks the sync, also of the commit that would correct it.
func HasVerified(source *Source) bool {
	return source != nil && source.Spec.Verification != nil && source.Status.SourceVerificationMode != nil
}
