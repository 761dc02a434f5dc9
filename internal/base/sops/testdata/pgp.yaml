apiVersion: v1
kind: Secret
metadata:
    name: login
stringData:
    password: ENC[AES256_GCM,data:ggkfRiU77+aVZC3MTlMNVg==,iv:dBnXgAHLMCV2RtexRWujsTTZLgAy6z0CBKpNbJg8ERc=,tag:zg5DKkNa1pExmDRdcRUvtA==,type:str]
sops:
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-30T04:51:55Z"
    mac: ENC[AES256_GCM,data:bXdTqHlvrYizmCMTJUfjpaYAHzEmBuMr1h4FGBLXCvQXL79iyor3iqMpr/A8f9cGbWVTHEOrTXLqqHYlqrw1anxVOGsFx0mzDjlEowFdBRgp5jEv8taFgVVPr1V/hd9yxsCQ5TwWX3qHRzXuq2C+vjCjVwBHY4U6Q2Pv4+69n+8=,iv:v2qn8oa8xvSn2YnsXtOVvcu0okvfMSGaOwZmnudfr+0=,tag:eR2KbzyXTgAb4ZjyUKafhg==,type:str]
    pgp:
        - created_at: "2026-12-30T04:51:55Z"
          enc: |-
            -----BEGIN PGP MESSAGE-----

            hF4D6SK/eCv71/ASAQdAVhj24YryB7gxS3UZAs3Jj5Gh/4cXwUDbyFQ4QaJn8Gcw
            HVXF/lKPX8Jz+Ou0SQ7gTf4lq5uku8oEcifxKrw+0vPPcmUZdLS+PzBv1Sox/m1r
            0l4BLwiJ+kMhf8nur7G6wy94MjWKKPjBE8juXwpA/FRnSAqmP+aSZKXrKSlM7Vi5
            b+lmEzVIbM2qncrBCc1a7NNlk2wqPB/FqrEZxGznkUSkurWkTFLa+MeaKfsYQS+1
            =cthW
            -----END PGP MESSAGE-----
          fp: CBF7565B003701EAB15C9CFBAF489B331DF6EB78
    version: 3.13.1
