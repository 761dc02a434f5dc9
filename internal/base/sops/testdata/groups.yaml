token: ENC[AES256_GCM,data:dPkSkX3NY2ThQGZwTg==,iv:25k3VqC6taWEJwR9ggw3Wd1jk4QBRH4GLYAiJnVMCaw=,tag:oEhbT51E7LUvnpOULsU+4A==,type:str]
sops:
    key_groups:
        - age:
            - enc: |
                -----BEGIN AGE ENCRYPTED FILE-----
                YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBDNS9PaE9obDIrcHp2dGtP
                SlVvSjUxNGVjY2VVL3hJV1habHQ4N0lZY0RnCmtTSnhBR092SWRSNlFrM3F4SmMy
                Z1J3REE2Y0tzRm9JN2VsUmVPMHU2d0EKLS0tIE9QRHhySjQrWkpHV2NmMWlGdXRh
                dTF1NC9GRThTaUFBZ2NlVW9TK3IwT1EKYtQWsitkWjC5bbITriMAIjpEzdQ4DmYf
                g3cgoQSjnKJ6Dj4H0IOsd6PQ2XOHcGVnPCvWYBhk2B2sYtdzzzTIPJM=
                -----END AGE ENCRYPTED FILE-----
              recipient: age1n9n55dvn7vfkrfa8jsxjt5fc4gpj0t4ddqxwuc4vx6k8denqa3yq83dyk3
          hc_vault: []
        - age: []
          hc_vault: []
          pgp:
            - created_at: "2026-12-30T04:51:55Z"
              enc: |-
                -----BEGIN PGP MESSAGE-----

                hF4D6SK/eCv71/ASAQdAJ9/FdcBX2P1u+9SX04ZNxWBysgswFw9i7Zo+gqamemUw
                bJmN9EAeFBaTlUxLxgdw+KHAfYPosamE+BQyYIZZHsMmu0erU0TGJl4dUaB5arZr
                0l8Br68Z0KWOqhtkHEWavPsAMFOM3wVdags3ZC26EpxzN8iLnSt85qCWvGqTh6WA
                FIH7J/D9r1/e57j833L1NCFHKlsafUpolaFtqRAfssP3ywNeVwvzFFLCktL4uJWB
                ew==
                =QY0f
                -----END PGP MESSAGE-----
              fp: CBF7565B003701EAB15C9CFBAF489B331DF6EB78
    lastmodified: "2026-12-30T04:51:55Z"
    mac: ENC[AES256_GCM,data:waU3KC5g5fb/NIAz4ZdLSB9p5XQJ16v2yFzdLxwy8onprQhapjlfUyIb+xiuNcyeiVZW06EVskaywIH1WoRpVdizbn8y13u8LTHsRzgSkBMdgi07OOta+AZ2YFa10D1+gK/Tn4WLyWopVMAM369nuPe5Akbx1zNwsFnr3KFZEtw=,iv:G1NCyF63NtANtvgi17z3SqY5FdZRL+W/D0Qs4br9xiA=,tag:w/wMCls1LHOACNxa1rzzrg==,type:str]
    shamir_threshold: 2
    unencrypted_suffix: _unencrypted
    version: 3.13.1
